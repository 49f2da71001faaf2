"""One file for each named study, figure and claim."""
