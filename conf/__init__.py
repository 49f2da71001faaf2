"""The Hydra config tree: config.yaml, and one small file for each model, signal, noise law, estimator and metric.

Hydra imports this package to compose it. simstudy's own commands read the files without importing it.
"""

from simstudy.config.composed import register_formulas

register_formulas()
