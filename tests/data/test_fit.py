import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from simstudy.data.fit.columns import select
from simstudy.data.reading import read_sheet
from simstudy.regression import SeriesRegressor, SpectralRegressor
from simstudy.validation import InputError

_X = np.random.default_rng(0).uniform(-3, 3, 40).round(3)
TABLE = pd.DataFrame(
    {"Durée x": _X, "load": 1250.5 * np.arange(40), "y": (np.sin(_X) + np.cos(np.arange(40)) / 5).round(4)}
)
CLEAN = TABLE.to_csv(index=False, lineterminator="\n")
NAMES = [f"plot {i}" for i in range(40)]


def chosen(table, *columns, **options):
    table.to_csv("data.csv", index=False)
    return select(read_sheet(Path("data.csv"), "y"), "y", list(columns), **options)


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        *((name, range(1, 41), "a row counter") for name in ("rownames", "Id", "No", "...1", "X", "")),
        ("Unnamed: 0", range(40), "a row counter"),
        *((name, 1000 + 3 * np.argsort(_X), "a row counter") for name in ("subject_id", "Patient ID", "plotId")),
        ("remark", ["ok"] * 37 + ["late", "redone", ""], "names or remarks"),
        ("gene", [f"marker {1000 + i}" for i in range(40)], "names or remarks"),
        ("site", NAMES, "names or remarks"),
        ("site", ["007", *NAMES[1:]], "names or remarks"),
        ("remark", ["wet", "dry"] * 2 + [""] * 36, "names or remarks"),
        ("unit", "kg", "names or remarks"),
        ("spare", np.nan, "empty"),
        ("", _X, "no name"),
    ],
)
def test_a_column_that_is_no_predictor_is_left_out_with_a_note(name, cells, reason):
    data = chosen(TABLE.assign(**{name: cells}))
    assert_array_equal(np.c_[data.X, data.y], TABLE)
    assert data.notes == [f"not used as a predictor ({reason}): {name or 'column 4'}"]


def test_a_counter_is_used_when_named_or_alone_and_years_always():
    table = TABLE.assign(t=range(1, 41), year=range(1981, 2021), site=NAMES)
    assert chosen(table).terms == ["Durée x", "load", "year"]
    assert chosen(table, "t", "load").terms == ["t", "load"]
    assert chosen(TABLE.assign(**{"": _X}), "column 4").terms == ["column 4"]
    assert chosen(table[["site", "t", "y"]]).terms == ["t"]


def test_a_gap_does_not_make_a_counter_a_predictor_or_hide_the_means():
    table = TABLE.assign(id=range(1, 41))
    assert chosen(table.assign(id=table["id"].mask(table.index == 7))).terms == ["Durée x", "load"]
    with pytest.raises(ValueError, match="row 42 holds the means"):
        chosen(pd.concat([table, TABLE.agg(["mean"]).round(2)]))


def test_measurements_that_sound_like_counters_are_used():
    assert chosen(TABLE.assign(NO=np.argsort(_X), lipid=np.argsort(-_X))).terms[2:] == ["NO", "lipid"]


def test_numbers_can_be_labels(cli):
    table = TABLE.assign(diet=[1, 2, 3, 2] * 10, kids=["1", "2", "3+", "1"] * 10)
    assert chosen(table, "load", factors=["diet"]).terms == ["load", "diet=1", "diet=2", "diet=3"]
    assert cli("fit", "data.csv", "--y", "y", "--factor", "kids").code == 0
    assert list(pd.read_csv("results/fit/coefficients.csv")["term"])[3:] == ["diet", "kids=2", "kids=3+"]


def test_parquet_types_keep_their_meaning():
    months = pd.Series(pd.period_range("2020-01", periods=40, freq="M")).mask(TABLE.index == 39)
    factors = {"a": pd.Categorical([1, 5] * 20), "b": pd.Categorical(["01", "02"] * 20)}
    TABLE[["y"]].assign(**factors, wait=pd.to_timedelta(_X, unit="D"), month=months).to_parquet("data.parquet")
    data = select(read_sheet(Path("data.parquet"), "y"), "y")
    assert data.terms == ["a=5", "b=02", "wait", "month"]
    assert_allclose(data.X[:, 2:], np.c_[_X, (months.dt.start_time - pd.Timestamp("2020")).dt.days][:39])
    assert "wait is counted in days" in data.notes


@pytest.mark.parametrize("name", ["data.csv", "data.xlsx"])
def test_truth_values_percentages_and_compact_dates(name):
    wet, share = pd.Series(_X > 0, dtype=object).mask(TABLE.index == 39, "NA"), np.arange(40) % 4 * 5
    days = pd.date_range("2024-01-20", periods=40).strftime("%Y%m%d").astype(int)
    table = pd.DataFrame({"y": wet, "share": [f"{each}%" for each in share], "day": days})
    (table.to_csv if name.endswith("csv") else table.to_excel)(name, index=False)
    data = select(read_sheet(Path(name), "y"), "y")
    assert_array_equal(np.c_[data.y, data.X], np.c_[_X > 0, share, range(40)][:39])
    assert "share is counted in %" in data.notes


@pytest.mark.parametrize("name", ["data.csv", "data.parquet"])
def test_compact_dates_that_a_missing_one_made_floats(name):
    days = pd.date_range("2024-01-20", periods=40).strftime("%Y%m%d").astype(float)
    table = pd.DataFrame({"y": _X, "day": days.where(TABLE.index != 39)})
    (table.to_csv if name.endswith("csv") else table.to_parquet)(name, index=False)
    assert_array_equal(select(read_sheet(Path(name), "y"), "y").X[:, 0], range(39))


def test_a_table_beside_the_data_costs_no_rows():
    data = chosen(TABLE.assign(**{"": np.nan, "price": pd.Series([3, 8, 4, 9]), "depth": _X**2}))
    assert (data.terms, len(data.y)) == (["Durée x", "load", "depth"], 40)
    assert data.notes == ["not used as a predictor (a shorter table beside this one): price"]


def test_repeated_labels_become_indicators():
    dose = np.array(["none", "Low", "high", " low"] * 10)
    data = chosen(TABLE.assign(dose=["NA", *dose[1:]]))
    assert data.terms == ["Durée x", "load", "dose=high", "dose=Low", "dose=none"]
    assert_array_equal(data.X[:, 2:], np.c_[dose == "high", np.isin(dose, ["Low", " low"]), dose == "none"][1:])
    assert "dose becomes indicators, against high, of: Low, none" in data.notes
    assert chosen(TABLE.assign(g=["AA", "Aa", "aa", "Aa"] * 10), "g").terms == ["g=AA", "g=Aa", "g=aa"]
    assert chosen(TABLE.assign(g=["no", "Yes", "No", "yes."] * 10), "g").terms == ["g=Yes"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*_X[:-1], "n.d."], "'n.d.' in column z, row 41"),
        ([*_X[:10], *["below limit"] * 30], "'below limit' in column z, row 12"),
        ([0, 1] * 18 + ["yes", "no", "maybe", "unsure"], "'yes' in column z, row 38"),
        ([f"{each} kg" for each in _X], " kg' in column z, row 2"),
        (["2024-01-31"] * 39 + ["soon"], "'soon' in column z, row 41"),
    ],
)
def test_a_stray_word_is_an_error(cells, message):
    with pytest.raises(ValueError, match=message):
        chosen(TABLE.assign(z=cells))


def test_missing_values_are_counted(cli, write):
    write("data.csv", "x,y,note\n1,2,a\n2,?,b\n***,3,c\n4,5\n5,4,\n6\n7,9,d\n")
    result = cli("fit", "data.csv", "--y", "y", "--x", "x", "--out", "out", "--missing", "***", "--missing", "-999")
    assert "3 of 7 rows have missing values and are left out (y: 2, x: 1); rows 3, 4, 7" in result.out
    assert list(pd.read_csv("out/fitted.csv")["row"]) == [2, 5, 6, 8]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("x,y\n1,2\n2,abc\n3,4", "", "'abc' in column y, row 3"),
        ("x,y\n1,2\n2,", "", "at least 3 complete rows"),
        ("x,x,y\n1,2,3\n5,5,5", "", "columns 1 and 2"),
        ("x,y\na,1\nb,2\nc,3", "", "no predictor for y"),
        ("x,y\na,1\nb,2\nc,3", "--x x", "nor a few labels that repeat"),
        ("x,y\na,1\nb,2\na,3\nb,4", "--basis spline", "one predictor, of numbers or dates"),
        ("g,x,y\na,1,2\n,2,3\nb,3,5\n,4,4", "", "first row alone"),
        ("x,y\n1,2\n2,3\n3,5", "--x y", "only one of"),
        ("x,y,w\n1,2,1\n2,3,-1\n3,5,1", "--weights w", "'-1' in column w, row 3 is a negative weight"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(cli, write, content, options, message):
    write("data.csv", content)
    result = cli("fit", "data.csv", "--y", "y", *options.split())
    assert result.code == 2
    assert message in result.err
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("options", "model", "columns"),
    [
        ([], SpectralRegressor(), ["Durée x", "load"]),
        (["--rule", "isotonic"], SpectralRegressor(rule="isotonic"), ["Durée x", "load"]),
        (["--x", "durée x"], SeriesRegressor(), ["Durée x"]),
        (["--x", "durée x", "--basis", "polynomial"], SeriesRegressor("polynomial"), ["Durée x"]),
        (["--weights", "load"], SeriesRegressor(), ["Durée x"]),
    ],
)
def test_the_command_writes_the_regressors_fit(cli, write, options, model, columns):
    write("data.csv", CLEAN)
    assert cli("fit", "data.csv", "--y", "Y", *options).code == 0
    table, weights = (TABLE[1:], TABLE["load"][1:]) if "--weights" in options else (TABLE, None)
    model.fit(table[columns], table["y"], sample_weight=weights)
    mean, sd = model.predict(table[columns], return_std=True, include_noise=False)
    new = model.predict(table[columns], return_std=True, sample_weight=weights)[1]
    fitted = pd.read_csv("results/fit/fitted.csv")
    assert list(fitted["row"]) == list(table.index + 2)
    assert_allclose(fitted.iloc[:, -5:], mean[:, None] + 1.959964 * np.c_[0 * sd, -sd, sd, -new, new], atol=1e-6)
    coefficients = pd.read_csv("results/fit/coefficients.csv")
    assert_allclose(coefficients["coefficient"], np.r_[model.intercept_, model.coef_], atol=1e-9)
    assert_allclose(coefficients["sd"][1:], model.coef_std_, atol=1e-9)
    assert Path("results/fit/fit.png").stat().st_size > 10_000


def test_weights_and_labels_agree_with_weighted_least_squares(cli):
    rng = np.random.default_rng(1)
    x, group, w = rng.normal(size=400), rng.choice(["a", "b", "c"], 400), rng.choice([1.0, 100.0], 400)
    y = 1 + 2 * x + 3 * (group == "b") - 4 * (group == "c") + rng.normal(size=400) / np.sqrt(w)
    pd.DataFrame({"id": range(400), "x": x, "group": group, "w": w, "y": y}).to_csv("data.csv.gz", sep=" ", index=False)
    assert cli("fit", "data.csv.gz", "--y", "y", "--weights", "w").code == 0
    design = np.sqrt(w)[:, None] * np.c_[np.ones(400), x, group == "b", group == "c"]
    expected, (rss,), *_ = np.linalg.lstsq(design, np.sqrt(w) * y)
    table = pd.read_csv("results/fit/coefficients.csv")
    assert list(table["term"]) == ["intercept", "x", "group=b", "group=c"]
    assert_allclose(table["coefficient"], expected, atol=1e-3)
    assert_allclose(table["sd"], np.sqrt(rss / 396 * np.diag(np.linalg.inv(design.T @ design))), rtol=0.05)


def test_the_fit_does_not_depend_on_which_label_comes_first(cli):
    fits = []
    for labels in ("abcde", "zbcde"):
        pd.DataFrame({"batch": list(labels) * 8, "y": TABLE["y"] + np.arange(40) % 5 / 2}).to_csv(
            "data.csv", index=False
        )
        assert cli("fit", "data.csv", "--y", "y").code == 0
        fits.append(pd.read_csv("results/fit/fitted.csv"))
    assert_allclose(*fits, atol=1e-8)


@pytest.mark.parametrize("step", ["7D", "90min"])
def test_dates_are_fitted_as_days_and_written_as_dates(cli, step):
    dates = pd.date_range("2024-02-27", periods=40, freq=step)
    pd.DataFrame({"when": dates, "y": TABLE["y"]}).to_csv("data.csv", index=False)
    assert "when is counted in days from 2024-02-27" in cli("fit", "data.csv", "--y", "y").out
    fitted = pd.read_csv("results/fit/fitted.csv", parse_dates=["when"])
    assert list(fitted["when"]) == list(dates)
    days = ((dates - dates[0]) / pd.Timedelta("1D")).to_numpy()[:, None]
    assert_allclose(fitted["fitted"], SeriesRegressor().fit(days, TABLE["y"]).predict(days))


def test_names_stay_text_and_the_input_is_never_overwritten(cli, write):
    write("data.csv", CLEAN.replace("Durée x,load,y", r"=1+1,fitted,$\bad{$"))
    assert cli("fit", "data.csv", "--y", r"$\bad{$", "--out", "out").code == 0
    assert list(pd.read_csv("out/coefficients.csv")["term"]) == ["intercept", "'=1+1", "fitted"]
    assert "would overwrite out/fitted.csv" in cli("fit", "out/fitted.csv", "--y", "fitted", "--out", "out").err


def test_a_season_in_dates_is_reported_in_days(cli):
    days = np.arange(0, 2200, 20)
    y = np.cos(2 * np.pi * days / 365.25) + np.random.default_rng(0).normal(days / 1000, 0.02)
    pd.DataFrame({"day": np.datetime64("2020-01-01") + days, "y": y}).to_csv("data.csv", index=False)
    assert re.search(r"periods +365\.\d days", cli("fit", "data.csv", "--y", "y").out)


def test_the_degree_limits_a_curve_and_is_refused_for_a_linear_fit(cli):
    TABLE.to_csv("data.csv", index=False)
    assert cli("fit", "data.csv", "--y", "y", "--x", "load", "--degree", 5).code == 0
    assert len(pd.read_csv("results/fit/coefficients.csv")) == 6
    assert "--degree is for a curve" in cli("fit", "data.csv", "--y", "y", "--degree", 5).err


def test_south_dakota_is_no_standard_deviation():
    states = [first + second for first in "ABCDE" for second in "KLMNOPRT"]
    assert len(chosen(TABLE.assign(state=[*states[:-1], "SD"])).y) == 40


def selected(text, **options):
    Path("data.csv").write_text(text)
    return select(read_sheet(Path("data.csv"), "y"), "y", **options)


@pytest.mark.parametrize(
    ("times", "hours"),
    [
        (["8:15", "09:30", "23:00", "23:45"], [8.25, 9.5, 23, 23.75]),
        (["12:30 AM", "11:00 am", "12:30 PM", "1:00 p.m."], [0.5, 11, 12.5, 13]),
        (["0 days 06:00:00", "1 days 00:00:00", "PT30H00M00S", "2 days 00:00:00"], [6, 24, 30, 48]),
        (["22:00", "23:30", "01:00", "05:00"], [22, 23.5, 25, 29]),
        (["8:00", "16:00", "0:00", "8:00"], [8, 16, 24, 32]),
        (["8:00", "9:00", "20:00", "7:30"], [8, 9, 20, 31.5]),
        (["8:00", "0:00", "16:00", "8:00"], [32, 24, 16, 8]),
        (["05:00", "01:00", "23:30", "22:00"], [29, 25, 23.5, 22]),
        (["0:15", "1:00", "4:00", "23:30"], [0.25, 1, 4, 23.5]),
        (["00:36.0", "30:00.0", "1:00:36.0", "2:00:00.0"], [0.01, 0.5, 1.01, 2]),
    ],
)
def test_times_are_hours(times, hours):
    data = selected("t,y\n" + "".join(f"{time},{y}\n" for time, y in zip(times, [3, 1, 4, 9])) + "NA,7\n")
    assert_allclose(data.X[:, 0], hours)


def test_a_time_joins_its_date_and_a_dilution_is_a_label():
    stamps = pd.date_range("2024-03-01 03:00", periods=40, freq="6h")
    table = pd.DataFrame({"Date": stamps.date, "Time": stamps.time, "y": _X})
    assert_allclose(selected(table.to_csv(index=False)).X.T, [np.arange(40) / 4 + 0.125])
    hourly = pd.DataFrame({"Date": stamps.date, "y": _X, "Hour": stamps.hour})
    assert_allclose(selected(hourly.to_csv(index=False)).X.T, [np.arange(40) / 4 + 0.125])
    assert selected(table[["y"]].assign(d=["1:10", "1:20"] * 20).to_csv(index=False)).terms == ["d=1:20"]


@pytest.mark.parametrize(
    ("times", "cause"),
    [(["48:16", "52:50", "1:10:07"], "hours or minutes"), (["23:10", "0:30", "22:40", "1:15", "23:50"], "midnight")],
)
def test_times_that_could_mean_two_things(times, cause):
    with pytest.raises(InputError, match=cause):
        selected(pd.DataFrame({"t": np.resize(times, 40)[np.argsort(_X)], "y": _X}).to_csv(index=False))


def test_several_runs_round_the_clock():
    with pytest.raises(InputError, match="round the clock several times"):
        selected(pd.DataFrame({"t": ["8:00", "14:00", "20:00", "2:00", "8:00"] * 8, "y": _X}).to_csv(index=False))


def test_the_hours_of_one_day_are_no_row_counter():
    day = pd.DataFrame({"Date": "2024-03-01", "Hour": range(24), "y": _X[:24]})
    assert_allclose(selected(day.to_csv(index=False)).X.T, [np.arange(24) / 24])
    with pytest.raises(InputError, match="24-hour clock"):
        selected(day.assign(Hour=[12, *range(1, 12)] * 2, half=["AM"] * 12 + ["PM"] * 12).to_csv(index=False))


def test_a_duration_stays_apart_from_its_date():
    days, sleep = pd.date_range("2024-03-01", periods=20).repeat(2), [f"{5 + i % 4}:{10 + i}" for i in range(40)]
    assert selected(pd.DataFrame({"day": days, "sleep": sleep, "y": _X}).to_csv(index=False)).terms == ["day", "sleep"]


def test_a_total_beside_a_rate():
    with pytest.raises(InputError, match="row 42 holds the total"):
        selected(pd.DataFrame({"x": np.r_[_X, 0.4], "y": np.r_[_X + 5, np.sum(_X + 5)]}).to_csv(index=False))


def test_a_series_beside_its_index():
    series = pd.Series(_X, pd.date_range("2024-03-01", periods=40, freq="2D"), name="y")
    assert_allclose(selected(series.to_csv()).X.T, [2 * np.arange(40)])


def test_a_row_that_is_commented_out_and_labels_that_look_odd():
    table = pd.DataFrame({"name": [f"s{i}" for i in range(40)], "ion": ["Na", "K"] * 20, "y": _X})
    data = selected(table.to_csv(index=False).replace("s5,", "#s5,"))
    assert (data.terms, len(data.y), 7 in data.rows) == (["ion=Na"], 39, False)
    assert len(selected(table.assign(name=["#1", "a", "b", "c"] * 10).to_csv(index=False)).y) == 40


def test_two_rows_of_units():
    rows = "".join(f"{5031 + i},{i * i},{y}\n" for i, y in enumerate(_X))
    data = selected("RECORD,a,y\nRN,C,mV\n,Avg,Avg\n" + rows)
    assert (data.terms, len(data.y)) == (["a"], 40)


def test_yearly_totals_among_the_quarters():
    quarters = (_X + 10).reshape(10, 4)
    table = pd.DataFrame({"part": [*"ABCD", "Annual"] * 10, "y": np.c_[quarters, quarters.sum(axis=1)].ravel()})
    with pytest.raises(InputError, match="'Annual' in column part, row 6 marks a summary"):
        selected(table.to_csv(index=False))
