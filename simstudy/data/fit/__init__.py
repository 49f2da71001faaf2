"""`simstudy fit`: from a table as people save it to fitted values."""
