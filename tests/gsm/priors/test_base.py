"""The methods that relate a prior's specification to its fitted values."""

import numpy as np
import pytest

from sklearn_gsm import StablePrior, StudentPrior


def test_only_the_fields_that_are_none_count_as_parameters():
    fixed = StudentPrior(2)
    assert StudentPrior().n_parameters(fixed) == 1
    assert fixed.n_parameters(fixed) == len(fixed.to_unconstrained(fixed)) == 0


def test_coordinates_invert_and_stay_below_the_ceiling():
    specification, fitted = StablePrior(), StablePrior(1.5)
    coordinates = specification.to_unconstrained(fitted)
    restored = specification.from_unconstrained(fitted, coordinates)
    assert restored.alpha == pytest.approx(1.5)
    assert specification.from_unconstrained(fitted, np.array([50.0])).alpha <= 2
