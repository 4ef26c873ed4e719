"""The ranking methods, and lists that stay in their order as tallies change."""
