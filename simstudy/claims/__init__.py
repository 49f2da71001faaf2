"""Verdicts on the paper's claims. A file in experiments/claims/ states one and names the function that tests it."""
