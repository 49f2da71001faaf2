"""How often `simstudy shrink` refuses a table for the numbers of a pooled row: `python -m benchmarks.summary_rows`."""

import numpy as np
import pandas as pd

from simstudy import InputError
from simstudy.data.shrink.inputs import estimates_in
from simstudy.data.shrink.pooled import textbook_answers
from simstudy.results.statistics import NORMAL_975

FORMS = {"2 decimals": (2, False), "3 decimals": (3, False), "ratios and limits, 2 decimals": (2, True)}


def studies(rng):
    se = rng.lognormal(np.log(rng.choice([0.1, 0.3])), 0.5, rng.choice([3, 5, 8, 13, 25, 50]))
    return np.c_[rng.normal(-0.2, np.hypot(se, rng.choice([0, 0.1, 0.4]))), se]


def with_last_row(rng):
    rows = studies(rng)
    return np.vstack([rows, rng.choice(textbook_answers(*rows.T))])


def with_subtotal(rng):
    return np.vstack([with_last_row(rng), studies(rng)])


def is_refused(rows, decimals, as_ratios):
    y, se = rows.T
    table = pd.DataFrame({"estimate": y, "se": se})
    if as_ratios:
        table = np.exp(pd.DataFrame({"estimate": y, "lower": y - NORMAL_975 * se, "upper": y + NORMAL_975 * se}))
    try:
        estimates_in(table.round(decimals), {name: name for name in table}, "log" if as_ratios else None, 0.95, [])
    except InputError as error:
        return "pooling the rows above" in str(error)
    return False


def share_refused(draw, form, count):
    rng = np.random.default_rng(0)
    return np.mean([is_refused(draw(rng), *FORMS[form]) for _ in range(count)])


if __name__ == "__main__":
    print("| table | no summary | a pooled last row | a subtotal amid the rows |\n|---|---|---|---|")
    for form in FORMS:
        cells = []
        for draw, count in ((studies, 2000), (with_last_row, 300), (with_subtotal, 300)):
            share = share_refused(draw, form, count)
            cells.append(f"{share:.3f} ± {np.sqrt(share * (1 - share) / count):.3f}")
        print("|", " | ".join([form, *cells]), "|", flush=True)
