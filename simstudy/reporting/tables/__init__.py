"""A study's table, in each format."""
