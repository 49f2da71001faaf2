"""The default curve: g(E y) = line + trend + features, with one marginal likelihood for every choice."""
