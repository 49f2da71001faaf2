"""Speed as ratios, each measured beside its baseline in the same run: `make bench [ONLY="study kernel"]`."""
