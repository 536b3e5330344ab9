"""Every kernel that reads a dense matrix takes 2-D native floats in any layout, and refuses all other arrays."""

import sys

import numpy as np
import pytest
from helpers import forest_of, numbers, regressor

from fastboost._kernels import binning, shapley
from fastboost._kernels.ingest import grids, hashing
from fastboost.explain.paths import trace_paths
from fastboost.model.model import model_data
from fastboost.model.predictor import Predictor

N_ROWS, N_COLUMNS = 6, 3
MATRIX = numbers(N_ROWS, N_COLUMNS)[0].astype(np.float32).astype(np.float64)  # exact in both types
NATIVE_ORDER = "<" if sys.byteorder == "little" else ">"


@pytest.fixture(scope="module")
def model():
    return regressor(3).fit(*numbers(200, N_COLUMNS))


@pytest.fixture(params=["bin_columns", "hash_dense", "walk_dense", "walk_row", "add_scores", "explain"])
def kernel(request, model):
    """A function that passes a matrix to one kernel, and returns what the kernel wrote."""
    predictor, paths = Predictor(forest_of(model)), trace_paths(forest_of(model), model_data(model).layout)
    grid = grids.Grids(np.array([0, np.inf]), np.zeros(1, np.int64), np.array([2], np.int32))

    def run(matrix):
        out = np.zeros((1, N_ROWS))
        match request.param:
            case "bin_columns":
                binning.bin_columns(matrix, np.ones(1, np.int32), grid, out := out.astype(np.uint8), 1)
            case "hash_dense":
                out = hashing.hash_dense(matrix, 1)
            case "walk_dense":
                predictor.walker.walk_dense(matrix, out, None, 1)
            case "walk_row":
                predictor.walker.walk_row(matrix, out)
            case "add_scores":
                predictor.slicer.add_scores(matrix, out, 1)
            case "explain":
                shapley.Explainer(paths).explain(matrix, out := np.zeros((N_ROWS, len(paths.players))), False, 1)
        return out

    return run


def test_floats_give_the_same_result_in_any_layout(kernel):
    expected = kernel(MATRIX)
    assert expected.any()
    for matrix in (
        MATRIX.astype(np.float32),
        np.asfortranarray(MATRIX),
        MATRIX.repeat(2, axis=1)[:, ::2],
        MATRIX[::-1].copy()[::-1],
        np.broadcast_to(MATRIX, MATRIX.shape),  # read-only
        MATRIX.view(MATRIX.dtype.newbyteorder(NATIVE_ORDER)),  # its buffer's format spells the order out
    ):
        np.testing.assert_array_equal(kernel(matrix), expected)


def test_an_array_that_is_not_2d_is_refused(kernel):
    for shape in [(), (0,), (N_ROWS,), (N_ROWS, N_COLUMNS, 1)]:
        with pytest.raises(ValueError, match=f"need a 2-D array, not a {len(shape)}-D one"):
            kernel(np.zeros(shape))


def test_other_element_types_are_refused(kernel):
    swapped = [np.dtype(each).newbyteorder() for each in ("f4", "f8")]
    for dtype in ["i8", "i4", "u1", "?", "f2", "c8", "c16", "O", "S8", "U1", "f4,f4", *swapped]:
        with pytest.raises(TypeError, match="need float32 or float64 in native byte order") as caught:
            kernel(np.zeros(MATRIX.shape, dtype))
        assert str(caught.value).endswith(f"not {np.dtype(dtype)}")


@pytest.mark.parametrize("array", [MATRIX, MATRIX[0], MATRIX.astype(np.int64)], ids=["taken", "1-D", "int64"])
def test_the_buffer_is_released(array):
    before = sys.getrefcount(array)
    try:
        hashing.hash_dense(array, 1)
    except (TypeError, ValueError):
        assert array is not MATRIX
    assert sys.getrefcount(array) == before


def test_the_scores_of_one_row_must_be_float64(model):
    with pytest.raises(TypeError, match="need scores of float64, not float32"):
        Predictor(forest_of(model)).walker.walk_row(MATRIX[:1], np.zeros((1, 1), np.float32))


@pytest.mark.parametrize("dtype", ["i8", "f2", np.dtype("f8").newbyteorder()])
def test_the_estimators_convert_what_the_kernels_refuse(dtype):
    X, y = numbers(300, N_COLUMNS)
    X = (4 * X).round()
    expected = regressor(3).fit(X, y).predict(X)
    fitted = regressor(3).fit(X.astype(dtype), y)
    for n_rows in (1, 10, len(X)):
        np.testing.assert_array_equal(fitted.predict(X[:n_rows].astype(dtype)), expected[:n_rows])
