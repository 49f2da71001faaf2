"""Rates, bounds and exact calculations: `rates`, `exact`, `pinsker`, `table1`, `horseshoe`, `variance_components`."""
