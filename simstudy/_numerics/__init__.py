"""Numerical building blocks of the estimators. They are not public."""
