"""The weights of Table 1 and their exact risks."""

import pandas as pd
from matplotlib.figure import Figure

from simstudy.reporting.plots.style import GREY, TEXT_WIDTH, look

_DASHES = ("-", "--", "-.", (0, (1, 1)), (0, (6, 1, 1, 1, 1, 1)))


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure((TEXT_WIDTH, 3.1))
    left, right = figure.subplots(1, 2)
    for index, (rule, rows) in enumerate(table.groupby("rule", sort=False)):
        style = {"color": look(index)["color"], "ls": _DASHES[index]}
        left.plot(rows["x"], rows["weight"], label=rule, **style)
        right.plot(rows["x"], rows["risk"], **style)
    right.axhline(1, color=GREY, lw=0.7, label="Least squares")
    left.set(xlabel="$t$", ylabel="$W(t)$", title="(a) Shrinkage weight")
    right.set(xlabel=r"$\theta/\sqrt{\lambda}$", ylabel=r"Risk$\,/\,\lambda$", title="(b) Exact risk", ylim=(0, None))
    figure.legend(loc="outside lower center", ncols=6, handlelength=2.8, columnspacing=1.2)
    return figure
