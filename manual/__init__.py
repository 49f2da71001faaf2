"""The tools of the manual: running its examples, and generating the parts of its site."""
