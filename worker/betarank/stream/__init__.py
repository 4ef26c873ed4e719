"""The Faust app and table, and each partition's reading, checkpoints and recovery."""
