"""People's own tables: reading them, `fit` and `shrink`."""
