"""The numbers of Figure 4 and of Table 1's plot, which live in the sequence model."""

from typing import Annotated

import numpy as np
import pandas as pd

from simstudy.isotonic import antitonic, least_concave_majorant
from simstudy.models.draws import stream
from simstudy.models.signals import Decay, xu
from simstudy.theory import table1
from simstudy.validation import Natural, Positive, Range


def majorant(p: Annotated[int, Range(2, 100_000)], decay: Decay, noise_var: Positive, seed: Natural) -> pd.DataFrame:
    """Figure 4: Xu's estimate of τᵢ², the slope of the least concave majorant less the noise variance."""
    tau = xu(p, decay=decay).amplitudes()
    prior, noise = stream("figure4", seed).standard_normal((2, p))
    squares = (tau * prior + np.sqrt(noise_var) * noise) ** 2
    cusum = np.cumsum(squares)
    return pd.DataFrame(
        {
            "i": np.arange(1, p + 1),
            "cusum": cusum,
            "majorant": least_concave_majorant(cusum),
            "x_squared": squares,
            "true_variance": tau**2,
            "estimate": np.maximum(antitonic(squares) - noise_var, 0),
            "noise_var": noise_var,
        }
    )


def table1_rules(largest: Annotated[float, Range(2.5, 50)], points: Annotated[int, Range(10, 1000)]) -> pd.DataFrame:
    """Each rule's weight at t and its exact risk at θ/√λ, for the same values x of both."""
    jumps = np.outer(table1.CORNERS, [1 - 1e-9, 1 + 1e-9]).ravel()
    x = np.union1d(np.linspace(0, largest, points), jumps)
    return pd.concat(
        [
            pd.DataFrame({"rule": name.upper(), "x": x, "weight": weight(x**2), "risk": table1.risk(weight, x)})
            for name, weight in table1.WEIGHTS.items()
        ],
        ignore_index=True,
    )
