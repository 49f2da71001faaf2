"""A study's plots, and the style that every plot shares."""
