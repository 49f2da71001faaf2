"""Rates, bounds and exact calculations.

`minimax` bounds the minimax risk of a class from below. The modules `rates`, `exact`, `pinsker`, `table1`, `horseshoe`
and `variance_components` hold the rest.
"""

from simstudy.theory.lower_bounds import minimax

__all__ = ["minimax"]
