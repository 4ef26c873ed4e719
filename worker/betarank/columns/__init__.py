"""Columns of numbers and texts that compiled kernels can work on. Knows nothing of votes."""
