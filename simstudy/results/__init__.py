"""Records, their store and their statistics. Nothing here loads or runs an estimator."""
