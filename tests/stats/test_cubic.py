"""The tables agree with their functions, and seldom have to call them."""

from unittest.mock import Mock

import numpy as np
from numpy.testing import assert_allclose

from sklearn_gsm._stats.cubic import CheckedTable, Cubic, QuantileTable, knots_for


def test_a_cubic_polynomial_is_reproduced_and_nan_lies_outside(rng):
    polynomial = np.polynomial.Polynomial([1, -2, 0.5, 3])
    cubic = Cubic(polynomial(knots_for(-1, 2, 0.25)), -1, 0.25)
    x = rng.uniform(-1, 2, 100)
    assert_allclose(cubic(x), polynomial(x), atol=1e-12)
    assert np.isnan(cubic(np.array([-1.01, 2.5]))).all()


def test_a_checked_table_is_accurate_at_a_cusp_and_outside_its_range(rng):
    def cusp(x):
        return np.sqrt(np.abs(x))

    x = np.r_[rng.uniform(-2, 2, 1000), rng.normal(0, 1e-3, 1000)]
    assert_allclose(CheckedTable(cusp, -1, 1, 1e-9)(x), cusp(x), rtol=0, atol=2e-9)


FUNCTIONS = [np.sinh, np.cbrt, lambda y: y + 100 * (y > 0.3), lambda y: 1e9 + y / 1e3]


def test_each_column_gets_its_own_function(rng):
    logits = 3 * rng.logistic(size=(5000, 4))
    logits[:5] = np.c_[[np.nan, -np.inf, np.inf, -16, 16]]
    expected = np.transpose([f(y) for f, y in zip(FUNCTIONS, logits.T, strict=True)])
    table = QuantileTable(FUNCTIONS)
    assert_allclose(table(logits)[:, :3], expected[:, :3], rtol=2e-10, atol=2e-10)
    assert_allclose(table(logits)[:, 3], expected[:, 3], rtol=1e-15)


def test_levels_beside_a_jump_need_no_call_of_the_function():
    function = Mock(wraps=FUNCTIONS[2])
    table = QuantileTable([function])
    assert table(np.empty(0)).shape == (0,)
    function.reset_mock()
    assert_allclose(table(np.array([0.299, 0.301])), [0.299, 100.301])
    function.assert_not_called()
