"""`verify --against`: our tallies beside the site's own. `watch` has the order of steps."""
