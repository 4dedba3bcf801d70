"""The settings that turn an image into rows, and the choice of training rows.

A fit doesn't need every coefficient, so each image gives a random subset of its rows.
Its quota is the number that it may give to each subband of the finest level. The quota
halves with each coarser level, whose subbands are smaller and so matter less to the
image's log-density.
"""

from collections.abc import Sequence
from dataclasses import astuple
from math import ceil
from typing import NamedTuple

import numpy as np

from .._images.base import ROWS_PER_CALL
from .._utils.types import Array, ImageLike, Shape
from .._wavelets.context import CausalRows, Context, Subband
from .._wavelets.sampling import sample_positions
from .quantization import Dequantizer

# This many values of an image give the location and the scale of its first one.
_STAND_INS = 61


class RowLayout(NamedTuple):
    """The dequantization, the wavelet transform and the context that define the rows.

    If ``context`` is None, a row is one coefficient alone. Rows ``for_sampling`` give
    the approximation the mean of the whole image. Pixels that have ``centers`` are
    modelled about those, and others as differences.
    """

    dequantizer: Dequantizer
    wavelet: str
    n_levels: int
    context: Context | None = None
    for_sampling: bool = False
    centers: Array | None = None

    def transform(self, channels: Array) -> CausalRows:
        """Transform dequantized values of shape (n_channels, height, width)."""
        settings = self.context, self.for_sampling, self.centers
        return CausalRows(channels, self.wavelet, self.n_levels, *settings)

    def training_rows(
        self, bands: Sequence[Subband], image: ImageLike, name: str, quota: int | None
    ) -> list[Array]:
        """Draw an image's rows for each subband, with shape (n_rows, n_columns).

        A quota of None keeps all rows. A subband that the image lacks gets an empty
        array. The approximation's first coefficient is left out of its rows. An image
        has only one, so any of the approximation's values stand in for it.
        """
        channels = self.dequantizer.read(image, name, is_training=True)
        rows = self.transform(channels)
        samples = []
        for band in bands:
            blocks = []
            if band.channel < len(channels) and band.is_first_coefficient(
                self.n_levels
            ):
                values = rows.coarsest[band.channel].reshape(-1, 1)
                blocks = [values[:: ceil(len(values) / _STAND_INS)]]
            elif band.channel < len(channels):
                size = rows.values(band).size
                limit = None if quota is None else ceil(self._band_quota(band, quota))
                seed = [self.dequantizer.seed, *band]
                positions = sample_positions(channels, size, limit, seed)
                positions = np.arange(size) if positions is None else positions
                if band.is_approximation(self.n_levels):
                    positions = positions[positions > 0]
                blocks = list(rows.blocks(band, positions, ROWS_PER_CALL))
            samples.append(np.concatenate(blocks) if blocks else np.empty((0, 0)))
        return samples

    def n_bytes(self, bands: Sequence[Subband], shape: Shape, quota: float) -> float:
        """Estimate the memory that ``training_rows`` returns for this image shape."""
        n_columns = 1 + (sum(astuple(self.context)) if self.context else 0)
        n_rows = 0.0
        for band in bands:
            size = shape[0] * shape[1] / 4 ** min(band.level + 1, self.n_levels)
            n_rows += min(size, self._band_quota(band, quota))
        return 8 * n_columns * n_rows

    def _band_quota(self, band: Subband, quota: float) -> float:
        """Halve the quota for each level; the approximation is on the last level."""
        return quota / 2 ** min(band.level, max(self.n_levels - 1, 0))
