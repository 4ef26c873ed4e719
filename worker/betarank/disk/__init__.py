"""The local copy of the changelog. The only user of LMDB."""
