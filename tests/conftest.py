import matplotlib
import numpy as np
import OpenImageIO as oiio
import polars as pl
import pytest
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from sklearn_gsm.datasets import load_sample_photos

matplotlib.use("agg")


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    """Test processes side by side would otherwise fight over the cores."""
    with threadpool_limits(1):
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def photos():
    photos = load_sample_photos()
    for photo in photos:
        photo.flags.writeable = False
    return photos


@pytest.fixture(scope="session")
def crops(photos):
    """Grey, read-only uint8 images of awkward sizes."""
    camera, ascent, aero = photos[:3]
    return [
        camera[100:165, 200:265],
        ascent[300:333, 100:147],
        aero[50:78, 50:78],
        aero[200:290, 300:364],
    ]


@pytest.fixture(scope="session")
def integral():
    """Integrate ``exp(log_density)`` over the line, finely near ``center``."""

    def integrate(log_density, center=0.0, smallest=1e-13, largest=1e13, n=40_001):
        log_r = np.linspace(np.log(smallest), np.log(largest), n)
        r = np.exp(log_r)
        both = sum(np.exp(log_density((center + side)[:, None])) for side in (r, -r))
        return (both * r).sum() * (log_r[1] - log_r[0])

    return integrate


def pytest_collection_modifyitems(items):
    """Skip the tests of polars if scikit-learn is too old to read its column names."""
    if not hasattr(StandardScaler().fit(pl.DataFrame({"a": [0]})), "feature_names_in_"):
        for item in items:
            if "polars" in item.name:
                item.add_marker(pytest.mark.skip("scikit-learn predates this polars."))


@pytest.fixture
def draw(rng):
    """Return a function that draws values over the whole range of a type."""

    def draw(dtype, shape=(20, 30)):
        dtype = np.dtype(dtype)
        if dtype.kind == "f":
            return rng.normal(0, 1000, shape).astype(dtype)
        limits = np.iinfo(dtype)
        return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)

    return draw


@pytest.fixture
def write(tmp_path):
    """Return a function that writes a file with OpenImageIO, which we don't read by."""

    def write(name, frames, alpha=-1, **attributes):
        path, specs = tmp_path / name, []
        for frame in frames:
            height, width, n_channels = np.atleast_3d(frame).shape
            kind = oiio.ImageBuf(np.atleast_3d(frame)).spec().format
            specs.append(oiio.ImageSpec(width, height, n_channels, kind))
            specs[-1].alpha_channel = alpha
            for key, value in {"oiio:UnassociatedAlpha": 1, **attributes}.items():
                specs[-1].attribute(key, value)
        output = oiio.ImageOutput.create(str(path))
        for index, (frame, spec) in enumerate(zip(frames, specs, strict=True)):
            assert output.open(str(path), spec, "AppendSubimage" if index else "Create")
            assert output.write_image(np.atleast_3d(frame))
        assert output.close()
        return path

    return write
