"""`simstudy.check`: the paper's claims and a user's own, put before the general checker."""

from simstudy.claims.checker import check

__all__ = ["check"]
