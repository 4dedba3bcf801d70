"""An image with and without noise, the two methods, and the measure of quality."""

import numpy as np
import pytest

from sklearn_gsm import PatchPrior
from sklearn_gsm._restoration.inverse import solver
from sklearn_gsm._restoration.patch.prior import default_prior


@pytest.fixture(scope="module")
def clean(photos):
    return photos[0][80:241, 160:351]


@pytest.fixture(scope="module")
def noisy(clean):
    return np.random.default_rng(1).normal(clean, 25)


@pytest.fixture(scope="session")
def small_prior():
    """Eight of the shipped prior's components, which take far less time to set up."""
    prior = default_prior()
    return PatchPrior(prior.roots[::8], prior.weights[::8])


@pytest.fixture
def quick(monkeypatch, small_prior):
    """Tests of the way to the solver and back needn't wait for its best result."""
    monkeypatch.setattr(solver, "default_prior", lambda: small_prior)
    for name in ("DEBLURRING", "VOLUMES"):
        schedule = getattr(solver, name)._replace(n_local=3, n_nonlocal=0)
        monkeypatch.setattr(solver, name, schedule)


@pytest.fixture(params=["patch", "wavelet"])
def method(request):
    return request.param


@pytest.fixture(scope="session")
def psnr():
    def in_decibels(denoised, clean):
        return 10 * np.log10(255**2 / np.mean((denoised - clean.astype(float)) ** 2))

    return in_decibels
