"""Studies made from given values, so that tables and plots can be tested on any shape and on known answers."""

from itertools import product

import numpy as np

from simstudy.results.records import Record, Request, Stretch
from simstudy.results.results import Results
from simstudy.results.values import Values
from simstudy.study import Study

SIGNALS = [
    *({"signal": "ordered_sparse", "signal.s": s} for s in (2, 8)),
    *({"signal": "sobolev", "signal.beta": beta} for beta in (1, 3)),
    {"signal": "xu"},
]


def made_up(methods, keys=None, values=None, presentation=None, told=None, **fields):
    """`values(method, cell, rng)` gives the losses, or a mapping from columns to arrays. NaN is a failure, and
    None leaves the row out. `told` maps methods to what they were told."""
    keys, rng, held, records = keys or {"p": [10]}, np.random.default_rng(0), Values(), []
    values = values or (lambda method, cell, rng: rng.normal(10 + methods.index(method), 1, 50))
    for index, (combination, method) in enumerate(product(product(*keys.values()), methods)):
        cell = {}
        for key, value in zip(keys, combination):  # A dictionary is a choice with the keys that it brings.
            cell |= value if isinstance(value, dict) else {key: value}
        if (columns := values(method, cell, rng)) is None:
            continue
        columns = columns if isinstance(columns, dict) else {"loss": columns}
        for name, column in columns.items():
            errors = {int(i): "ValueError: <b>no</b>" for i in np.flatnonzero(np.isnan(column))}
            held.put(Stretch(f"s{index}", name, 0, np.asarray(column, dtype=float), errors))
        record = {
            **{"cell": cell, "estimator": {"estimator": method}, "label": method, "form": "", "draws": str(cell)},
            **{"series": f"s{index}", "columns": {name: name for name in columns}, "code": {}, "bounds": {}},
            **{"replicates": len(columns["loss"]), "precision": None, "max_replicates": 10**6},
        }
        records.append(Record(**record | {"told": (told or {}).get(method, [])} | fields))
    return Study(Results(Request("made up", records, [], {"python": "3"}, presentation or {}), held))
