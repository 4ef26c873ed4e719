"""CSV and JSON Lines files, as people save them, to batches of events."""
