import io

import matplotlib
import numpy as np
import pytest
from matplotlib.cbook import boxplot_stats
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from scipy.spatial.distance import pdist

import simstudy
from simstudy.reporting.labels import DEFAULTS
from tests.made_up import SIGNALS, made_up

SMALL = ("replicates=20", "signal.s=2")


def lines(axes):
    return {line.get_label(): line for line in axes.lines if not line.get_label().startswith("_")}


def legend(figure):
    return [text.get_text() for text in figure.legends[0].texts]


def look(line):
    return line.get_color(), line.get_marker(), line.get_fillstyle(), line.get_markerfacecolor()


def test_a_plot_shows_the_summarys_numbers_even_for_tied_keys():
    study = simstudy.run("p=20,40,80", "noise.n=${p}", "estimator=isotonic_eb,mle", *SMALL, jobs=1)
    (axes,) = study.plot().axes
    assert axes.get_xlabel() == "$p$ = $n$"
    ours = study.summary.query("label == 'isotonic_eb'")
    assert list(lines(axes)["Isotonic EB"].get_xdata()) == [20, 40, 80]
    assert list(lines(axes)["Isotonic EB"].get_ydata()) == list(ours["risk"])
    assert list(lines(axes)["Minimax lower bound (Lemma 21)"].get_ydata()) == list(ours["lower_bound"])
    band = axes.collections[0].get_paths()[0].vertices[:, 1]
    assert band.max() == pytest.approx((ours["risk"] + 2 * ours["risk_se"]).max())
    (axes,) = study.plot(baseline="mle").axes
    assert list(lines(axes)["Isotonic EB"].get_ydata()) == list(study.compare("isotonic_eb", "mle")["ratio"])
    assert list(lines(axes)) == ["Isotonic EB", "MLE"]


def test_a_rival_that_lacks_the_key_is_a_horizontal_line():
    study = simstudy.run("p=20", "estimator=ridge,mle", "estimator.penalty=0.5,1,2", *SMALL, jobs=1)
    drawn = lines(study.plot(x="estimator.penalty").axes[0])
    assert list(drawn["Ridge"].get_xdata()) == [0.5, 1, 2]
    assert set(drawn["MLE"].get_ydata()) == {study.rows[-1]["risk"]}
    assert look(drawn["Ridge"]) == look(lines(made_up(["ridge"], {"p": [1, 2]}).plot().axes[0])["Ridge"])


def test_an_estimator_swept_over_null_keeps_every_point():
    study = simstudy.run("p=20", "estimator=g_prior,mle", "estimator.g=null,2,4", *SMALL, jobs=1)
    (axes,) = study.plot(x="g").axes
    ours, ticks = lines(axes)["$g$-prior"], [tick.get_text() for tick in axes.get_xticklabels()]
    assert list(ours.get_xdata()) == list(axes.get_xticks())
    assert dict(zip(ticks, ours.get_ydata())) == dict(zip(("null", "2", "4"), study.summary["risk"]))


def test_each_setting_has_its_own_place_on_an_axis_of_names():
    study = made_up(["a"], {"signal": SIGNALS})
    (axes,) = study.plot("signal").axes
    ticks = [tick.get_text().replace("\n", " ") for tick in axes.get_xticklabels()]
    assert (ticks[1], ticks[2], ticks[4]) == ("Ordered sparse, $s$ = 8", r"Sobolev, $\beta$ = 1", "Xu's prior")
    assert lines(axes)["a"].get_xydata().tolist() == [[i, risk] for i, risk in enumerate(study.summary["risk"])]
    dots = lines(made_up(["a"], {"signal": ["x", "y"], "p": range(6)}).plot("signal", facet=[]).axes[0])
    assert len(set(map(look, dots.values()))) == 6


def test_a_plot_says_what_moves_with_x_and_what_it_lacks():
    cells = [{"signal": "xu", "p": p, "noise.n": p * p} for p in (1, 2, 3)] + [
        {"signal": "fixed", "p": 4, "noise.n": 5}
    ]
    note = made_up(["a"], {"cell": cells}).plot("p").texts[0].get_text()
    assert note == "n moves with p: 1, 4, 9.\nShown: 3 of 4 settings."


def test_a_panels_title_has_every_key_that_stands_still_in_it():
    cells = [{"signal.s": 5, "signal.R": 9, "p": p} for p in (10, 20)]
    cells += [{"signal.s": 30, "signal.R": R, "p": 30} for R in (1, 2)]
    study = made_up(["a"], {"cell": cells})
    assert [study.plot(x).axes[0].get_title("left") for x in ("p", "R")] == ["$s$ = 5, $R$ = 9", "$s$ = 30, $p$ = 30"]


def test_things_of_one_name_keep_their_panels_and_curves():
    study = made_up(["a", "b"], {"signal": ["one.py:f", "two.py:f"], "p": [1, 2]})
    figure = study.plot(labels={"a": "Ours", "b": "Ours"})
    assert [axes.get_title("left") for axes in figure.axes] == ["(a) one.py:f", "(b) two.py:f"]
    assert legend(figure)[:2] == ["Ours (a)", "Ours (b)"]
    assert len(study.plot(labels={"one.py:f": "Same", "two.py:f": "Same"}).axes) == 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "choices", [{"x": "estimator", "where": {"signal": "0 日本"}}, {"x": "signal"}, {"kind": "nested"}]
)
def test_long_names_neither_overlap_nor_leave_the_page(choices):
    signals = ["0 日本", *(f"Heteroscedastic signal {i}" for i in range(8))]
    figure = made_up(["A method with a very long name, " * 3, "b", "c"], {"signal": signals, "p": [1, 2]}).plot(
        **choices
    )
    figure.draw_without_rendering()
    for axes in figure.axes:
        named = {"estimator": axes.get_yticklabels(), "signal": axes.get_xticklabels()}.get(
            choices.get("x"), axes.texts
        )
        boxes = [text.get_window_extent() for text in named]
        assert all(box.count_overlaps(boxes) == 1 and 0 <= box.x0 < box.x1 <= figure.bbox.x1 for box in boxes)


def test_bounds_stand_only_beside_the_papers_estimators_and_say_what_they_are():
    study = simstudy.run("p=40,80", "signal=ordered_sparse,sobolev", "estimator=isotonic_eb,mle", *SMALL, jobs=1)
    sparse, sobolev = map(lines, study.plot().axes)
    assert {"Rate of Theorem 7", "Risk of the linear oracle"} < set(sparse)
    assert ("Rate of Corollary 26" in sobolev, "Rate of Theorem 7" in sobolev) == (True, False)
    assert "Rate of Theorem 23" not in sparse
    assert legend(study.plot(estimators="mle")) == ["MLE", "±2 standard errors"]
    assert legend(study.plot(bounds=False)) == ["Isotonic EB", "MLE", "±2 standard errors"]
    assert legend(study.plot(estimators="mle", bounds="rate_theorem23"))[1] == "Rate of Theorem 23"
    with pytest.raises(simstudy.InputError, match="Did you mean oracle_risk"):
        study.plot(bounds="oracle")


def test_looks_are_constant_and_differ_in_grey():
    def looks(methods, **choices):
        drawn = lines(made_up(methods, {"p": [1, 2]}).plot(labels={m: m for m in methods}, **choices).axes[0])
        return {name: look(line) for name, line in drawn.items()}

    every = looks([*DEFAULTS["estimators"], *"abcdef"])
    assert len({(marker, fill, face == "white") for _, marker, fill, face in every.values()}) == len(every)
    assert looks(["pinsker", "mle"]).items() < every.items()
    mine = looks([f"rule {i}" for i in range(12)])
    assert len({style[0] for style in mine.values()}) == len({style[1] for style in mine.values()}) == 12
    assert looks(list(mine), estimators=["rule 7", "rule 2"], kind="nested").items() < mine.items()


def test_facets_and_shared_axes():
    def values(method, cell, rng):
        return cell["noise.sigma"] ** 2 * rng.normal(cell["p"], 1, 30)

    study = made_up(["a"], {"signal.s": [1, 2], "p": [10, 20, 30], "noise.sigma": [1, 2, 1e9]}, values)
    near = study.plot("p", where={"sigma": [1, 2]})
    assert (len(near.axes), len({axes.get_ylim() for axes in near.axes})) == (4, 1)
    apart = study.plot("p", facet="noise.sigma")
    assert (len(apart.axes), len({axes.get_ylim() for axes in apart.axes})) == (3, 3)
    assert list(lines(apart.axes[0])) == ["a, $s$ = 1", "a, $s$ = 2"]
    assert len({axes.get_ylim() for axes in study.plot("p", share=True).axes}) == 1


def test_a_nested_loop_plot_has_every_setting_in_order():
    keys = {"a": [1, 2, 3, 4], "b": [3, 2, 1], "c": [1, 2, 3, 4, 5], "d": [1, 2]}
    study = made_up(["m"], keys, lambda method, cell, rng: np.full(3, float("{b}{a}{c}{d}".format(**cell))))
    steps = lines(study.plot(kind="nested", facet="b").axes[0])["m ‡"].get_ydata()[::3]
    assert list(steps) == sorted(study.summary["risk"])
    assert len(study.plot().axes) == 2


def test_a_zip_plot_ranks_the_intervals():
    error = np.random.default_rng(2).normal(0, 1.5, 400)
    columns = {"loss": error**2, "estimate[2]": 3 + error, "variance[2]": np.ones(400), "theta[2]": np.full(400, 3.0)}
    study = made_up(["a"], values=lambda *_: columns, keep=[2])
    (axes,) = study.plot(kind="zip").axes
    covering, missing = (np.array(drawn.get_segments()) for drawn in axes.collections)
    assert len(covering) == np.sum(np.abs(error) <= 1.959964) == 400 - len(missing)
    assert covering[:, 0, 1].max() < missing[:, 0, 1].min()
    assert np.sort(np.vstack([covering, missing])[:, :, 0].mean(axis=1)) == pytest.approx(np.sort(error))
    assert "zip_2.pdf" in study.report("out").read_text("utf-8")
    with pytest.raises(simstudy.InputError, match="keep"):
        made_up(["a"]).plot(kind="zip")


def test_a_zip_plot_and_the_coverage_use_the_estimators_own_limits():
    error = np.random.default_rng(2).normal(0, 1, 400)
    columns = {"loss": error**2, "estimate[1]": error, "variance[1]": np.full(400, 99.0), "theta[1]": np.zeros(400)}
    columns |= {"lower[1]": error - 0.5, "upper[1]": error + 2}
    study = made_up(["a"], values=lambda *_: columns, keep=[1], level=0.7)
    (axes,) = study.plot(kind="zip").axes
    covering, missing = (np.array(drawn.get_segments()) for drawn in axes.collections)
    covered = (error > -2) & (error < 0.5)
    assert np.sort(covering[:, 0, 0]) == pytest.approx(np.sort(error[covered] - 0.5))
    assert covering[:, 0, 1].max() < missing[:, 0, 1].min()
    assert "Nominal 70%" in lines(axes)
    assert study.performance.loc[0, ["coverage", "interval_length"]].tolist() == pytest.approx([covered.mean(), 2.5])


@pytest.mark.parametrize("x", ["estimator", "p"])
@pytest.mark.parametrize("baseline", [None, "b"])
def test_boxes_have_the_quartiles_of_the_replicates(x, baseline):
    study = made_up(["a", "b"], {"p": [1, 2]}, lambda method, cell, rng: cell["p"] * rng.chisquare(4, 101))
    losses = study.replicates.pivot(index="replicate", columns=["p", "label"], values="loss")
    if baseline:
        losses = losses.div(losses.xs(baseline, axis=1, level="label"), level="p")
    figure, along = study.plot(x, kind="box", baseline=baseline), 0 if x == "estimator" else 1
    sides = [box.vertices[:, along] for axes in figure.axes for drawn in axes.collections for box in drawn.get_paths()]
    expected = sorted(losses.quantile([0.25, 0.75]).T.to_numpy().tolist())
    assert np.array(sorted([side.min(), side.max()] for side in sides)) == pytest.approx(np.array(expected))
    drawn = np.concatenate([line.get_xydata()[:, along] for axes in figure.axes for line in axes.lines])
    assert np.isin([*losses.median(), *losses.max(), *losses.min()], drawn).all()


def test_many_boxes_have_tukeys_whiskers_and_ticks_that_can_be_read():
    study = made_up(["a"], {"p": range(100, 400, 3)}, lambda method, cell, rng: rng.lognormal(0, 1, 30))
    figure = study.plot(kind="box")
    (axes,) = figure.axes
    _, whiskers, outliers, _ = (line.get_xydata() for line in axes.lines)
    for position, (_, losses) in enumerate(study.replicates.groupby("p")["loss"]):
        (expected,) = boxplot_stats(losses.to_numpy())
        ends = sorted(whiskers[whiskers[:, 0] == position, 1])
        assert ends == [expected[name] for name in ("whislo", "q1", "q3", "whishi")]
        assert outliers[outliers[:, 0] == position, 1].tolist() == sorted(expected["fliers"])
    figure.draw_without_rendering()
    labels = axes.get_xticklabels()
    assert [label.get_text() for label in labels] == [str(100 + 3 * at) for at in axes.get_xticks()]
    extents = [label.get_window_extent() for label in labels]
    assert all(extent.count_overlaps(extents) == 1 for extent in extents)


def test_each_metric_has_its_own_panels_and_axis():
    def values(method, cell, rng):
        return {"loss": rng.normal(100 * cell["p"], 1, 30), "power": rng.random(30)}

    study = made_up(["a"], {"signal.s": [1, 2], "p": [1, 2, 3]}, values)
    figure = study.plot("p", "risk,power")
    assert [axes.get_ylabel().lower() for axes in figure.axes] == ["risk", "", "power", ""]
    assert list(lines(figure.axes[3])["a"].get_ydata()) == list(study.summary["power"][3:])
    assert figure.axes[0].get_ylim() == figure.axes[1].get_ylim() != figure.axes[2].get_ylim()


def test_no_two_colours_are_close():
    drawn = lines(made_up(list(DEFAULTS["estimators"])[:17], {"p": [1, 2]}).plot().axes[0])
    colours = np.array([to_rgb(line.get_color()) for line in drawn.values()])
    linear = np.where(colours > 0.04045, ((colours + 0.055) / 1.055) ** 2.4, colours / 12.92)
    to_xyz = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
    x, y, z = np.cbrt(linear @ to_xyz.T / to_xyz.sum(axis=1)).T
    assert pdist(np.column_stack([116 * y, 500 * (x - y), 200 * (y - z)])).min() > 20  # In CIELAB.


def test_the_users_settings_neither_change_nor_matter():
    def image():
        figure, file = made_up(["_a $x^$", r"$\hat\theta$"], {"p": [1, 2]}).plot(), io.BytesIO()
        assert isinstance(figure, Figure)
        assert legend(figure)[0] == r" _a \$x^\$"
        figure.savefig(file, format="png")
        return file.getvalue()

    plain = image()
    with matplotlib.rc_context({"font.size": 30, "mathtext.fontset": "cm", "text.usetex": True}):
        before = matplotlib.rcParams.copy()
        assert image() == plain
        assert dict.__eq__(matplotlib.rcParams, before)
