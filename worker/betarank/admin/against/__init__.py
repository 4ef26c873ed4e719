"""`verify --against`: comparing our tallies with the site's own, while votes flow. Start at watch.py.

A *look* reads both sides once. A *suspect* is a comment that differed at the first look, and only suspects
are read again, to tell a lasting difference from a vote that was on its way.
"""
