"""Shrinkage estimators: `rule(y, noise_var, **options)` returns an `Estimate`.

y has shape (p,) or (replicates, p). So an array of shape (n, 1) is n replicates of one coordinate, and a DataFrame is
refused. `noise_var` is λ: one variance, or one for each coordinate. Arguments are paired by position, and pandas Series
must have the same index.

Sections, theorems and equations are those of the paper. A rule that takes `counts` also runs on a pooled tail, where
entry i stands for countsᵢ coordinates with root mean square yᵢ.
"""

# ruff: noqa: F401
from simstudy.estimators.centred import efron_morris, sure_centre
from simstudy.estimators.contract import Estimate, batched
from simstudy.estimators.coordinatewise import garotte, grc, gri, gri1, grn, grp, hard_threshold, soft_threshold
from simstudy.estimators.fitted_mixing import global_local_npmle
from simstudy.estimators.hierarchy import hierarchical
from simstudy.estimators.horseshoe_prior import horseshoe
from simstudy.estimators.integrated import global_local, ordered_bayes
from simstudy.estimators.linear import g_prior, mle, oracle, pcr, pinsker, ridge
from simstudy.estimators.mixtures import adaptive_shrinkage, npmle
from simstudy.estimators.one_way import random_effects
from simstudy.estimators.ordered import cp_truncation, deaton, isotonic_eb, isotonic_eb_unknown_sigma
from simstudy.estimators.spike_slab import spike_and_slab
from simstudy.estimators.stein import block_james_stein, global_eb, james_stein, mackay
from simstudy.estimators.theorems import cloned_eb, crossfit_eb
from simstudy.estimators.unknown_sigma import global_local_unknown_sigma, ordered_bayes_unknown_sigma
