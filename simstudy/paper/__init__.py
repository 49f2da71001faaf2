"""What is particular to the paper: Figures 1-5, Table 1, and the checks of its claims that are not rates."""
