"""Signals, noise laws, and how a block of replicates is drawn."""
