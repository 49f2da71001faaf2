"""Donoho and Johnstone's four test functions, as coefficients in an orthonormal basis."""

from typing import Literal

import numpy as np

from simstudy.models.signals import Signal
from simstudy.validation import Array, InputError, Positive


def donoho_johnstone(
    p: int,
    *,
    function: Literal["blocks", "bumps", "heavisine", "doppler"] = "doppler",
    basis: Literal["wavelet", "cosine"] = "wavelet",
    sd: Positive = 7.0,
) -> Signal:
    """The function at 1/p, …, 1, scaled to standard deviation `sd`, with its coefficients from coarse to fine.

    The wavelet is the periodic symmlet with 8 vanishing moments, down to 16 scaling coefficients.
    """
    if p < 32 or (basis == "wavelet" and p & (p - 1)):
        kind = "a power of 2, and " if basis == "wavelet" else ""
        raise InputError(f"p={p} is not allowed with signal=donoho_johnstone: it must be {kind}at least 32")

    def amplitudes() -> Array:
        import pywt
        from scipy.fft import dct

        # Rounding can put PyWavelets' last point just past 1, or add one more. Doppler is 0 at 1 and undefined beyond.
        with np.errstate(invalid="ignore"):
            values = np.nan_to_num(pywt.data.demo_signal(function, p)[:p])
        values *= sd / values.std()
        if basis == "cosine":
            return dct(values, norm="ortho")
        return np.concatenate(pywt.wavedec(values, "sym8", mode="periodization"))

    return Signal(p, amplitudes, zero_tail=False)
