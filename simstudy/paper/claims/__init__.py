"""The checks of the paper's claims that are not rates. A file in experiments/claims/ names each as its `_target_`."""
