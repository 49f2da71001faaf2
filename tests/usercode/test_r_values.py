"""Values on their way between R and Python. R's own `identical` is the judge."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest
import rdata
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal
from scipy import sparse

from simstudy.caching.sources import Source
from simstudy.caching.watched_inputs import Watch
from simstudy.usercode import r, worker
from simstudy.usercode.r_messages import read_message, write_message

pytestmark = pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
SCRIPT = b"""
make <- function(code) list(value = eval(str2lang(code)))
same <- function(value, code) identical(value, eval(str2lang(code)))
holds <- function(value, code) eval(str2lang(code))
echo <- function(value) list(value = value)
"""


@pytest.fixture(scope="module")
def in_r(tmp_path_factory):
    """Call a function of SCRIPT, with a list of values for each argument."""
    folder = tmp_path_factory.mktemp("r")
    (folder / "place").write_bytes(bytes(24))
    script = r.Script(Source(str(folder / "values.R"), SCRIPT), Watch([]))

    def call(name, **each):
        positions = list(range(len(next(iter(each.values())))))
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(folder)
            patch.setattr(worker, "scratch", folder)
            patch.setattr(r, "_watchdog", lambda: None)  # It would end the process group of the tests.
            return r.RFunction(script, name).map(each, {}, positions, positions, False)[0]

    yield call
    r._sessions.pop((script.source.path, folder)).end()


def made(in_r, *codes):
    return [answer["value"] for answer in in_r("make", code=list(codes))]


R_VALUES = [
    *("c(TRUE, FALSE)", "TRUE", "NA", "c(TRUE, NA)", "1:3", "2L", "c(1L, NA)", "c(1, NA, NaN, Inf)", "NULL", "3"),
    *("integer()", "numeric()", "character()", "'é'", "c('a', '')", "c('a', NA)", "strrep('x', 20000)", "1i"),
    *("c(a = 1, b = 2)", "c(a = 1)", "c(a = 1L, a = 2L, 3L)", "c(a = TRUE, é = FALSE)", "c(a = 'x', b = 'y')"),
    *("setNames(1:2, 0:1)", "matrix(1:6, 2)", "matrix(c(0.5, 1), 2)", "matrix(2)", "array(1:8 / 2, c(2, 1, 4))"),
    *("matrix(c(TRUE, FALSE), 1)", "matrix(letters[1:4], 2)", "scale(matrix(c(1, 2, 4, 9), 2))", "array(1:2)"),
    *("factor(c('b', NA, 'a'), c('b', 'a', 'c'))", "iris[c(3, 60), ]", "table(c(1, 1, 2))", "ts(1:3, 2000)"),
    *("as.Date('2020-02-29')", "list(1, list(a = 'b'))", "list()", "quote(a + b)", "as.raw(1:3)", "sum"),
    *("Matrix::sparseMatrix(1:2, 2:1, x = c(3, 4))", "Matrix::Diagonal(2)"),
]


def test_what_r_returns_reaches_r_unchanged(in_r):
    together = made(in_r, *R_VALUES)
    assert dict(zip(R_VALUES, in_r("same", value=together, code=R_VALUES))) == dict.fromkeys(R_VALUES, True)
    for code in R_VALUES:  # Replicates that are alike travel as one column.
        assert in_r("same", value=made(in_r, code, code), code=[code, code]) == [True, True], code


def test_a_fitted_model_still_predicts(in_r):
    (fit,) = made(in_r, "lm(dist ~ speed, cars)")
    (predicted,) = in_r("holds", value=[fit], code=["predict(value, data.frame(speed = 10))"])
    assert predicted == pytest.approx(21.74499)
    with pytest.raises(TypeError, match="class lm, which has no counterpart in Python"):
        r.for_python(fit)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("c(TRUE, FALSE)", np.array([True, False])),
        ("matrix(1:4, 2, dimnames = list(NULL, c('a', 'b')))", np.array([[1, 3], [2, 4]])),
        ("c(a = 0.5)", np.float64(0.5)),
        ("c('é', NA)", np.array(["é", None])),
        ("table(c(1, 1, 2))", np.array([2, 1])),
        ("as.Date(c('2020-02-29', NA))", np.array(["2020-02-29", "NaT"], "datetime64[us]")),
        ("Matrix::Matrix(c(1, 2, 3, 5), 2)", np.array([[1.0, 3], [2, 5]])),
    ],
)
def test_arrays_in_python(in_r, code, expected):
    assert_array_equal(r.for_python(made(in_r, code)[0]), expected, strict=True)


def test_richer_values_in_python(in_r):
    frame = "data.frame(n = c(1L, NA), f = ordered(c('b', 'a')), s = c('x', NA), row.names = c('u', 'v'))"
    named, gaps, frame, nested = map(r.for_python, made(in_r, "c(b = 1, a = 2)", "c(1L, NA)", frame, "list(a = 1L)"))
    assert_series_equal(named, pd.Series({"b": 1.0, "a": 2.0}))
    assert gaps.tolist() == [1, None]
    columns = {"n": pd.array([1, None]), "f": pd.Categorical(["b", "a"], ordered=True), "s": ["x", None]}
    assert_frame_equal(frame, pd.DataFrame(columns, index=["u", "v"]))
    assert nested == {"a": 1}


@pytest.mark.parametrize(
    "code",
    [
        "Matrix::sparseMatrix(c(1, 3), c(2, 1), x = c(3, 4))",
        "Matrix::sparseMatrix(c(1, 1), c(1, 3), x = c(3, 4), symmetric = TRUE)",
        "Matrix::sparseMatrix(c(1, 3), c(2, 1), repr = 'T')",
        "Matrix::sparseMatrix(c(1, 3), c(2, 1), x = c(3, 4), repr = 'R')",
        "Matrix::diagN2U(Matrix::sparseMatrix(c(1, 2, 1), c(1, 2, 2), x = c(1, 1, 5), triangular = TRUE))",
        "Matrix::Diagonal(3)",
    ],
)
def test_sparse_matrices_in_python(in_r, code):
    matrix, dense = map(r.for_python, made(in_r, code, f"as.matrix({code})"))
    assert sparse.issparse(matrix)
    assert_array_equal(matrix.toarray(), dense)


@pytest.mark.parametrize(
    ("value", "code"),
    [
        (3, "3"),
        ([1, 2], "c(1, 2)"),
        ([[1, 2], [3, 4]], "rbind(c(1, 2), c(3, 4))"),
        ([1, "a"], "list(1, 'a')"),
        (["a", "é"], "c('a', 'é')"),
        (np.arange(3), "0:2"),
        (np.array([2**40, 1]), "c(2^40, 1)"),
        (np.float32([0.5, 1]), "c(0.5, 1)"),
        (np.ma.array([True, True], mask=[0, 1]), "c(TRUE, NA)"),
        ({"a": None, "b": (True,)}, "list(a = NULL, b = list(TRUE))"),
        (pd.Series([1.0, 2.0]), "c(1, 2)"),
        (pd.Series({"b": "x", "a": None}), "c(b = 'x', a = NA)"),
        (pd.Categorical(["b", None], ["b", "a"]), "factor(c('b', NA), c('b', 'a'))"),
        (
            pd.DataFrame({"n": pd.array([1, None]), "x": [0.5, 1], "s": ["u", "v"], "t": pd.to_datetime([0, None])}),
            "data.frame(n = c(1L, NA), x = c(0.5, 1), s = c('u', 'v'), t = .POSIXct(c(0, NaN), 'UTC'))",
        ),
        (sparse.csr_array([[0, 3], [4, 0], [0, 0]]), "Matrix::sparseMatrix(1:2, 2:1, x = c(3, 4), dims = 3:2)"),
    ],
)
def test_pythons_values_in_r(in_r, value, code):
    assert in_r("same", value=[value], code=[code]) == [True]


def test_what_r_has_no_counterpart_for_is_refused_by_name(in_r):
    (error,) = in_r("echo", value=[{1, 2}])
    assert str(error) == "value holds a set, which has no counterpart in R"


@given(arrays(st.sampled_from([np.float64, np.bool_, np.int16]), array_shapes(min_dims=2, max_dims=4, min_side=2)))
def test_arrays_come_back_from_r(in_r, stacked):
    assert_array_equal([answer["value"] for answer in in_r("echo", value=stacked)], stacked)


def test_messages_are_what_rdata_reads():
    message, file = [np.array([[1.5, 2], [3, 4]]), [np.array([1]), np.array([True])], "é", None], io.BytesIO()
    write_message(file, message)
    parsed = rdata.conversion.convert(rdata.parser.parse_data(file.getvalue(), extension=".rds"))
    for rows, (number, truth), word, nothing in (parsed, read_message(file)):
        assert_array_equal(rows, message[0])
        assert (number.dtype.kind, truth.dtype.kind, word.tolist(), nothing) == ("i", "b", ["é"], None)
