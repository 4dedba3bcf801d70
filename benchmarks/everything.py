"""Time every public method on small and large inputs, with its peak memory and a peer.

Where a cell has two figures, they are for float64 and float32.
"""

import argparse
import subprocess
import sys
import tracemalloc
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
from scipy import ndimage, stats
from sklearn.base import is_regressor
from sklearn.decomposition import FastICA
from sklearn.ensemble import IsolationForest
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import QuantileTransformer, StandardScaler
from timing import best_times, ms, print_header, print_row

import sklearn_gsm as gsm

# Each entry has an estimator, its methods, and a peer that has some of those methods.
ROW_ESTIMATORS = [
    (
        gsm.GSMDensity(),
        "fit partial_fit score_samples multipliers tail_probability "
        "posterior_mean cdf ppf predict_distribution characteristic_function sample",
        None,
    ),
    (
        gsm.GSMDensity("student", 4, random_state=0),
        "fit score_samples predict_proba",
        GaussianMixture(4, random_state=0),
    ),
    (gsm.GSMDensity(n_components="auto", random_state=0), "fit", None),
    (gsm.GSMDensity(conditional=True), "fit score_samples", None),
    (gsm.DivisiveNormalizer(), "fit transform score", None),
    (
        gsm.DivisiveNormalizer("radial"),
        "fit transform inverse_transform log_det_jacobian",
        None,
    ),
    (
        gsm.DivisiveNormalizer("generalized"),
        "fit transform inverse_transform log_det_jacobian",
        None,
    ),
    (
        gsm.MonotoneCDFDensity(),
        "fit score_samples transform inverse_transform log_det_jacobian cdf ppf sample",
        QuantileTransformer(n_quantiles=100, output_distribution="normal"),
    ),
    (
        gsm.TransformedDensity(StandardScaler(), gsm.GSMDensity()),
        "fit score_samples sample",
        None,
    ),
    (
        gsm.TransformedDensity(FastICA(random_state=0), gsm.MonotoneCDFDensity()),
        "fit score_samples sample",
        None,
    ),
    (
        gsm.GSMCopula(random_state=0),
        "fit score_samples sample predict_distribution",
        None,
    ),
    (gsm.GSMCopula(4, random_state=0), "fit score_samples predict", None),
    (
        gsm.GSMOutlierDetector(random_state=0),
        "fit score_samples predict",
        IsolationForest(random_state=0),
    ),
    (gsm.GSMRegressor(random_state=0), "fit predict predict_distribution", None),
    (gsm.GSMImputer(random_state=0), "fit transform draw_imputations", None),
]
FRAME_ESTIMATORS = [
    (gsm.GSMCopula(random_state=0), "fit score_samples sample", None),
    (gsm.GSMOutlierDetector(random_state=0), "fit predict", None),
]
DASK_ESTIMATORS = [
    (gsm.GSMDensity(), "fit score_samples", None),
    (gsm.MonotoneCDFDensity(), "fit transform", None),
]
IMAGE_ESTIMATORS = [
    (gsm.WaveletNeighborhoods(), "transform locate", None),
    (gsm.SubbandModel(), "fit transform", None),
    (gsm.ImageDensity(), "fit score_samples anomaly_maps", None),
    (gsm.ImageDensity(n_levels=0), "fit score_samples anomaly_maps", None),
    (gsm.GSMCascade(), "fit score_samples multipliers", None),
    (gsm.GSMDenoiser(), "transform estimate_noise", None),
    (gsm.GSMDeconvolver([[1, 2, 1]]), "transform", None),
    (gsm.GSMDenoiser(method="wavelet"), "transform", None),
]
STACK_ESTIMATORS = [
    (gsm.GSMDenoiser(stack=True), "transform", None),
    (gsm.GSMDeconvolver(np.ones((3, 3, 3)), volume=True), "transform", None),
]


def rows(n: int) -> np.ndarray:
    centers = 4 * np.random.default_rng(0).integers(2, size=(n, 1))
    return stats.multivariate_t(shape=np.eye(6) + 1, df=4, seed=1).rvs(n) + centers


def images(side: int) -> np.ndarray:
    noise = np.random.default_rng(0).standard_t(2, (2, side, side))
    image = 100 * ndimage.gaussian_filter(noise[0], 2) + noise[1].clip(-3, 3)
    return np.round(image)[None]


def volume(depth: int, side: int) -> np.ndarray:
    noise = np.random.default_rng(0).standard_t(2, (2, depth, side, side))
    return np.round(100 * ndimage.gaussian_filter(noise[0], 2) + noise[1].clip(-3, 3))


def with_text_and_dates(X: np.ndarray) -> pd.DataFrame:
    frame = pd.DataFrame(X[:, 2:]).add_prefix("x")
    frame["kind"] = np.array(["low", "middle", "high"])[np.digitize(X[:, 0], [0, 4])]
    frame["day"] = pd.Timestamp(2020, 1, 1) + pd.to_timedelta(X[:, 1].round(), "D")
    return frame


def in_four_chunks(X: np.ndarray) -> da.Array:
    return da.from_array(X, (len(X) // 4 + 1, -1))


def call(estimator, method: str, X: np.ndarray):
    last = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    if is_regressor(last):
        table = (X[:, 1:], X[:, 0]) if method == "fit" else (X[:, 1:],)
        return partial(getattr(estimator, method), *table)
    if isinstance(last, gsm.GSMImputer):
        X = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    if method == "predict_distribution":
        return partial(estimator.predict_distribution, X, 0)
    if method == "sample":
        return partial(estimator.sample, len(X))
    if method == "ppf":
        X = stats.logistic.cdf(X).clip(0.001, 0.999)
    arguments = (X, 1.0) if method == "posterior_mean" else (X,)
    function = partial(getattr(estimator, method), *arguments)
    is_lazy = isinstance(X, da.Array) and method != "fit"
    return (lambda: function().compute()) if is_lazy else function


def in_both_precisions(X: np.ndarray) -> list[np.ndarray]:
    return [X, X.astype(np.float32)]


def peak_memory(function) -> str:
    tracemalloc.start()
    function()
    size = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{size / 1e6:,.0f} MB"


def table(
    estimators, small: np.ndarray, large: np.ndarray, names: list[str], wrap=np.asarray
) -> None:
    """Print the times. ``wrap`` turns an array into the input of the estimators."""

    def prepare(estimator, method: str, X: np.ndarray):
        return call(estimator, method, wrap(X))

    print_header(
        "Estimator", "Method", *names, "In a Pipeline", "Peak memory", "Peer, large"
    )
    has_rows = small.ndim == 2
    for estimator, methods, peer in estimators:
        for method in methods.split():
            is_fit = method.endswith("fit")
            if not is_fit and not hasattr(estimator, "n_features_in_"):
                prepare(estimator, "fit", large)()
            on_small = [
                prepare(estimator, method, x) for x in in_both_precisions(small)
            ]
            on_large = [
                prepare(estimator, method, x) for x in in_both_precisions(large)
            ]
            pipeline = make_pipeline(estimator)
            one_row = piped = theirs = ""
            if has_rows and not is_fit:
                one_row = ms(
                    *best_times(prepare(estimator, method, small[:1]), rounds=5)
                )
            small_times = " / ".join(map(ms, best_times(*on_small, rounds=2)))
            if hasattr(pipeline, method):
                piped = ms(*best_times(prepare(pipeline, method, small), rounds=2))
            large_times = " / ".join(map(ms, best_times(*on_large, rounds=1)))
            memory = peak_memory(on_large[0])
            if hasattr(peer, method):
                [seconds] = best_times(prepare(peer, method, large), rounds=1)
                theirs = f"{type(peer).__name__} {ms(seconds)}"
            cells = [small_times, large_times, piped, memory, theirs]
            if has_rows:
                cells.insert(0, one_row)
            print_row(" ".join(f"`{estimator}`".split()), method, *cells)
    print()


def import_time() -> None:
    parts = ["decomposition", "frozen", "pipeline", "preprocessing"]
    code = (
        f"import time, {', '.join(f'sklearn.{part}' for part in parts)}; "
        "start = time.perf_counter(); import sklearn_gsm; "
        "print(time.perf_counter() - start)"
    )
    seconds = min(
        float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(3)
    )
    print(f"Importing, after the parts of scikit-learn that it uses: {ms(seconds)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--times", type=int, default=1, help="multiplies the large sizes"
    )
    factor = parser.parse_args().times
    n, side = 50_000 * factor, round(320 * factor**0.5)
    sizes = rows(100), rows(n), ["One row", "100 x 6", f"{n:,} x 6"]
    table(ROW_ESTIMATORS, *sizes)
    print("DataFrames with a column of text and one of dates:")
    table(FRAME_ESTIMATORS, *sizes, with_text_and_dates)
    print("Dask arrays:")
    table(DASK_ESTIMATORS, *sizes, in_four_chunks)
    table(IMAGE_ESTIMATORS, images(32), images(side), ["32 x 32", f"{side} x {side}"])
    stacks = volume(8, 32), volume(16, side // 2)
    table(STACK_ESTIMATORS, *stacks, [" x ".join(map(str, x.shape)) for x in stacks])
    import_time()
