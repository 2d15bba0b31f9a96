"""Models of one node given its parents: one file for each kind, listed in `registry`."""
