"""Knowing when a stored value still stands: fingerprints of code, and the inputs that it read."""
