"""`global_local` with a fitted mixing distribution as one more prior. It is our extension."""

import numpy as np

from simstudy.estimators.contract import Estimate, NoiseVar, estimator
from simstudy.estimators.exact_marginals import AveragedMarginals
from simstudy.estimators.integrated import global_local_posterior
from simstudy.estimators.mixtures import npmle
from simstudy.validation import Array

_PARAMETERS_PER_ATOM = 2  # Its place and its mass.


@estimator()
def global_local_npmle(y: Array, noise_var: NoiseVar) -> Estimate:
    """The average of `global_local` and `npmle`, each by how well its prior explains y.

    θ̂ = (1 − q)·global_local(y) + q·npmle(y), where q is the result's `npmle_probability`. The rule is our extension
    of the paper.

    `global_local` enters with its marginal likelihood. `npmle` enters with its maximised likelihood, less Akaike's
    penalty on the log scale: one for each fitted parameter.

    Parameters
    ----------
    y : array of shape (p,) or (replicates, p)
        The observations.
    noise_var : float or array of shape (p,)
        Their variance λ.

    Returns
    -------
    Estimate
        With `mean` and `variance` shaped like y, and a posterior `interval`.

    Examples
    --------
    >>> global_local_npmle([5.1, -3.2, 0.4, 0.9], 1.0).mean.round(2)
    array([ 4.72, -2.68,  0.15,  0.2 ])
    """
    from scipy.special import expit

    noise_sd = np.sqrt(noise_var)
    moments, marginals = global_local_posterior(y, noise_var)
    log_evidence = moments.log_evidence - np.log(np.full(y.shape[1], noise_sd)).sum()
    fitted = npmle.core(y, noise_var)  # type: ignore[attr-defined]
    atoms = np.count_nonzero(fitted.marginals.mass, axis=1)
    chance = expit(fitted.log_likelihood - _PARAMETERS_PER_ATOM * atoms - log_evidence)

    share, own_mean = chance[:, None], y + noise_sd * moments.shift
    gap = fitted.mean - own_mean
    return Estimate(
        own_mean + share * gap,
        lambda: share * fitted.variance + (1 - share) * (moments.variance * noise_var + share * gap * gap),
        marginals=AveragedMarginals(y, fitted.marginals, marginals, chance),
        npmle_probability=chance,
    )
