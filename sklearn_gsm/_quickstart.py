"""The quick start: how well scale mixtures fit each subband of some photographs."""

import argparse
import io
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.stats import norm
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV

from . import DivisiveNormalizer, GSMDensity, SubbandModel
from ._typing import Array
from .datasets import load_sample_photos
from .metrics import histogram_divergence

_PRIORS = ["gamma", "student", "lognormal", "nonparametric"]


class SubbandStudy(BaseEstimator):
    """Figures 1 and 2 of Wainwright and Simoncelli (1999), for one subband's rows."""

    def fit(self, X: Array, y: object = None) -> Self:
        raw = X[:, :1].astype(np.float64)
        if not np.ptp(raw):
            raise ValueError("A subband is constant: these images have nothing to fit.")
        normalized = DivisiveNormalizer(columns="center").fit_transform(X)
        # Rows come image by image, so each fold holds out other pictures or parts.
        search = GridSearchCV(GSMDensity(), {"prior": _PRIORS}, cv=3).fit(raw)
        self.gsm_ = search.best_estimator_
        self.raw_, self.normalized_ = raw, normalized
        self.divergences_ = [
            histogram_divergence(raw, _matched_gaussian(raw)),
            histogram_divergence(raw, self.gsm_),
            histogram_divergence(normalized, _matched_gaussian(normalized)),
        ]
        return self

    def score_samples(self, X: Array) -> Array:
        return self.gsm_.score_samples(X[:, :1])


def _matched_gaussian(values: Array) -> Any:
    return norm(values.mean(), values.std())


def format_table(studies: Array) -> str:
    """Lay out one line for each subband."""
    line = "{:>5} {:>11} {:>14} {:>10} {:>14}   {}".format
    lines = [
        "ΔH/H: the share by which a model lengthens the code of a 256-bin histogram",
        "",
        line("", "", "raw vs", "raw vs", "normalized vs", "prior chosen"),
        line("level", "orientation", "Gaussian", "GSM", "Gaussian", "by search"),
    ]
    for band, study in np.ndenumerate(studies):
        figures = (f"{value:.5f}" for value in study.divergences_)
        lines.append(line(*band, *figures, study.gsm_.prior))
    return "\n".join(lines)


def save_figure(studies: Array, path: Path) -> None:
    """Draw orientation 0 of each level, before and after normalization."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 6.5), layout="constrained")
    axes = figure.subplots(2, len(studies), squeeze=False)
    for level, (study, (top, bottom)) in enumerate(
        zip(studies[:, 0], axes.T, strict=True)
    ):
        gaussian, gsm, normalized = study.divergences_
        x = _draw_histogram(top, study.raw_, gaussian)
        density = np.exp(study.score_samples(x[:, None]))
        top.plot(x, density, "C3", label=f"GSM, ΔH/H = {gsm:.4f}")
        top.set(title=f"Level {level}, orientation 0", xlabel="coefficient")
        _draw_histogram(bottom, study.normalized_, normalized)
        bottom.set(xlabel="normalized coefficient")
    for ax in axes.flat:
        ax.legend(loc="upper left", fontsize="small", frameon=False)
    figure.savefig(path, dpi=110)


def _draw_histogram(ax: Any, values: Array, divergence: float) -> Array:
    """Draw a log histogram and its Gaussian; return the centres of the bins."""
    density, edges = np.histogram(values, 256, density=True)
    x = (edges[:-1] + edges[1:]) / 2
    ax.stairs(density, edges, fill=True, color="0.8", label="data")
    label = f"Gaussian, ΔH/H = {divergence:.4f}"
    ax.plot(x, _matched_gaussian(values).pdf(x), "C0--", label=label)
    low, high = density[density > 0].min() / 3, density.max()
    # The space above the peak is the legend's.
    ax.set(yscale="log", ylim=(low, high * (high / low) ** 0.45), ylabel="density")
    return x


def main(arguments: Sequence[str] | None = None) -> None:
    """Print the table and save the figure."""
    parser = argparse.ArgumentParser(prog="python -m sklearn_gsm", description=__doc__)
    parser.add_argument("images", nargs="*", help="image files (default: five samples)")
    parser.add_argument(
        "--figure",
        type=Path,
        default=Path("quickstart.png"),
        help="where to save the figure (default: %(default)s)",
    )
    options = parser.parse_args(arguments)
    if find_spec("matplotlib") is None:
        parser.error("the figure needs Matplotlib: pip install matplotlib")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # some encodings have no delta

    model = SubbandModel(
        SubbandStudy(), n_jobs=-1, random_state=0, verbose=sys.stderr.isatty()
    )
    try:
        studies = model.fit(options.images or load_sample_photos()).estimators_
        print(format_table(studies))
        save_figure(studies, options.figure)
    except (OSError, ValueError) as error:
        parser.exit(1, f"error: {error}\n")
    print(f"\nSaved {options.figure}")
