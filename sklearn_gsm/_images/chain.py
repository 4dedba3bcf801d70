"""The chain rule over an image's coefficients: one fitted density for each subband."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array, Shape
from .._wavelets.context import CausalRows, Context, Subband, subbands_in_order
from .._wavelets.orthonormal import gather_terms
from .._wavelets.stencil import draw_positions
from .base import ROWS_PER_CALL, fit_rows
from .quantization import Dequantizer

# The training rows that a subband needs for each column of context that it uses, and
# for each component of a mixture, per column. With fewer it would overfit.
_ROWS_PER_COLUMN, _ROWS_PER_COMPONENT = 40, 250


class Layout(NamedTuple):
    """How an image becomes rows."""

    wavelet: str
    n_levels: int
    context: Context | None

    def rows(self, channels: Array) -> CausalRows:
        return CausalRows(channels, *self)

    def quota(self, band: Subband, finest: float) -> float:
        """Halve the rows with each level, since a smaller band matters less."""
        return finest / 2 ** min(band.level, max(self.n_levels - 1, 0))

    def n_bytes(self, bands: Sequence[Subband], shape: Shape, quota: float) -> float:
        """About the size of the rows that ``sample`` draws."""
        widths = 1 if self.context is None else 1 + sum(vars(self.context).values()) + 5
        sizes = (
            min(
                shape[0] * shape[1] / 4 ** min(band.level + 1, self.n_levels),
                self.quota(band, quota),
            )
            for band in bands
        )
        return 8 * widths * sum(sizes)

    def sample(
        self,
        bands: Sequence[Subband],
        read: Dequantizer,
        image: Any,
        name: str,
        quota: int | None,
    ) -> list[Array]:
        """Draw an image's rows for each band; none for a band that it lacks."""
        channels = read(image, name)
        rows, samples = self.rows(channels), []
        for band in bands:
            blocks = []
            if band.channel < len(channels):
                limit = quota and int(np.ceil(self.quota(band, quota)))
                kept = draw_positions(
                    channels, rows.values(band).size, limit, [read.seed, *band]
                )
                blocks = list(rows.blocks(band, kept, ROWS_PER_CALL))
            samples.append(np.concatenate(blocks) if blocks else np.empty((0, 0)))
        return samples


class Term(NamedTuple):
    """A subband's fitted density, and how many columns of its rows that takes."""

    estimator: Any
    width: int

    def log_densities(self, rows: CausalRows, band: Subband) -> Array:
        """Return the log-density of each coefficient, in the band's shape."""
        blocks = rows.blocks(band, None, ROWS_PER_CALL)
        scores = [
            self.estimator.score_samples(each[:, : self.width]) for each in blocks
        ]
        return np.concatenate([np.zeros(0), *scores]).reshape(rows.values(band).shape)


def fit_term(
    estimator: Any, parts: Sequence[Array], weights: Array | None
) -> Term | None:
    """Fit as much context, and as many components, as the rows can bear."""
    n_rows = sum(map(len, parts))
    if not n_rows:
        return None
    width = min(max(part.shape[1] for part in parts), 1 + n_rows // _ROWS_PER_COLUMN)
    if hasattr(estimator, "n_components"):
        most = max(n_rows // (_ROWS_PER_COMPONENT * width), 1)
        estimator.set_params(n_components=min(estimator.n_components, most))
    parts = [part[:, :width].reshape(-1, width) for part in parts]
    return Term(fit_rows(estimator, parts, weights), width)


@dataclass(frozen=True, eq=False)
class Chain:
    """The product of the subbands' densities."""

    layout: Layout
    terms: dict[Subband, Term]

    def coefficient_terms(self, channels: Array, name: str) -> dict[Subband, Array]:
        """Return the log-density of each coefficient given the earlier ones."""
        check_channels(self.terms, channels, name)
        rows = self.layout.rows(channels)
        bands = subbands_in_order(self.layout.n_levels, len(channels))
        return {band: self.terms[band].log_densities(rows, band) for band in bands}

    def __call__(self, channels: Array, name: str) -> Array:
        """Return each pixel's share of the image's log-density."""
        terms, n = self.coefficient_terms(channels, name), self.layout.n_levels

        def of(channel: int) -> Array:
            details = [
                tuple(terms[Subband(level, k, channel)] for k in range(3))
                for level in range(n)
            ]
            return gather_terms(
                terms[Subband(n, 0, channel)], details, channels[0].shape
            )

        return np.sum(list(map(of, range(len(channels)))), axis=0)


def check_channels(terms: dict[Subband, Term], channels: Array, name: str) -> None:
    """Refuse a colour image if the fit saw none."""
    if len(channels) > 1 + max(band.channel for band in terms):
        raise ValueError(
            f"{name} is in colour, but the training images were all grey. Convert it "
            "to grey, or fit on colour images."
        )


def check_terms(
    bands: Sequence[Subband], terms: Sequence[Term | None], n_levels: int
) -> dict[Subband, Term]:
    """Return the terms of the channels that the images had, all of which need one."""
    found = {band: term for band, term in zip(bands, terms, strict=True) if term}
    channels = {band.channel for band in found}
    if any(band not in found for band in bands if band.channel in channels):
        side = 2 ** (n_levels - 1) + 1
        raise ValueError(
            f"The training images are too small: n_levels={n_levels} needs one of at "
            f"least {side}x{side} pixels. Use fewer levels."
        )
    return found
