"""The grid of subbands, and the plot of a noise model."""

import numpy as np
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import fft

from sklearn_gsm import GSMDenoiser, NoiseModel, SteerablePyramid
from sklearn_gsm.display import NoiseDisplay, SubbandDisplay


def test_each_band_is_drawn_at_its_level_and_orientation(crops):
    pyramid, axes = SteerablePyramid(2, 3), Figure().subplots(2, 3)
    display = SubbandDisplay.from_estimator(pyramid, crops[0], ax=axes)
    assert display.images_[1, 2].axes is axes[1, 2]
    assert_allclose(axes[1, 2].images[0].get_array(), pyramid.decompose(crops[0])[1, 2])


def test_signed_values_are_centred_on_zero_and_magnitudes_start_there():
    ramp = np.linspace(-1, 0, 201)[None]
    bands = {(0, 0): ramp, (1, 0): 10j * ramp}
    images = SubbandDisplay(bands).plot(Figure().subplots(2, 1)).images_
    assert_allclose(images[0, 0].get_clim(), (-0.995, 0.995))
    assert_allclose(images[1, 0].get_clim(), (0, 9.95))


def test_the_curve_and_the_dots_of_photons_follow_the_square_root(photos, rng):
    counts, axes = rng.poisson(photos[0] / 10 + 2), Figure().subplots(1, 2)
    display = NoiseDisplay.from_estimator(GSMDenoiser(), counts, ax=axes)
    x, y = display.dots_[0].get_data()
    assert_allclose(y, np.sqrt(x), rtol=0.15)
    assert_allclose(np.interp(x, *display.curves_[0].get_data()), np.sqrt(x), rtol=0.1)


def test_the_spectrum_is_drawn_along_each_axis():
    model = NoiseModel(1, spectrum=np.abs(fft.fft2([[2, 1]], (16, 16))) ** 2)
    display = NoiseDisplay(model).plot(Figure().subplots(1, 2))
    (frequencies, along), (_, down) = (line.get_data() for line in display.spectra_)
    assert_allclose(along, 1 + 0.8 * np.cos(2 * np.pi * frequencies))
    assert_allclose(down, 1)
    assert display.dots_ == []
