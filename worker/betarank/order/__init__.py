"""The ranking methods, and lists that stay in their order as tallies change.

docs/order.md, under "How the order is kept", has a picture and explains the words used here: key, reach,
upset, stretch, block, place and deal. A *row* is the caller's number for a comment, and a *group* is a list
of comments that are ranked against each other.
"""
