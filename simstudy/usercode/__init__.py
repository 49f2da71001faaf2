"""One way to load, describe, fingerprint and call a model, estimator or metric, ours or a user's."""
