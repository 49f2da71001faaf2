import sys
from argparse import Namespace
from pathlib import Path

from simstudy.outputs import publish, require_free
from simstudy.validation import InputError

_OUTPUTS = ("fitted.csv", "coefficients.csv", "fit.png")


def main(arguments: Namespace) -> int:
    import pyarrow as pa

    from simstudy.data.fit.columns import select
    from simstudy.data.reading import read_sheet

    source, out = arguments.file, arguments.out or Path("results", "fit")
    if source.exists() and any((out / name).exists() and source.samefile(out / name) for name in _OUTPUTS):
        raise InputError(f"the results would overwrite {source}; choose another --out")
    require_free(out, _OUTPUTS)
    options = {"sheet": arguments.sheet, "decimal": arguments.decimal, "missing": arguments.missing}
    data = select(
        read_sheet(source, arguments.y, **options), arguments.y, arguments.x, arguments.weights, arguments.factor
    )
    pa.default_memory_pool().release_unused()  # Arrow would keep the memory of the text that is now numbers.

    from simstudy.data.fit.analysis import Fit  # Only now, so that a bad file is refused without the wait.

    fit = Fit.of(data, arguments.basis, arguments.rule, arguments.degree)
    written = publish(out, "fit", fit.files())
    for name, value in [*fit.summary().items(), *(("note", note) for note in data.notes)]:
        print(f"{name:<14}{value}")
    print(f"simstudy: wrote {', '.join(map(str, written))}", file=sys.stderr)
    return 0
