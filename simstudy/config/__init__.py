"""Overrides and experiment files, read into settings."""
