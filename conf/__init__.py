"""Hydra config groups: one small file for each signal, noise law, estimator and metric."""
