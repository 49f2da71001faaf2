"""`simstudy shrink`: from a table of estimates to shrunk ones with intervals."""
