"""The image and the position that each row of ``WaveletNeighborhoods`` comes from.

With them, any value that is computed per row can be shown as a map over the image.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .._utils.types import Array, Shape
from .._utils.validation import check_unmasked


@dataclass(frozen=True, eq=False)
class RowLocations:
    """The origin of each row of :meth:`WaveletNeighborhoods.transform`.

    :meth:`WaveletNeighborhoods.locate` returns one. Its parameters are also its
    attributes.

    Parameters
    ----------
    image : ndarray of shape (n_rows,)
        The index of each row's image in the call, in increasing order. It can serve as
        the ``groups`` of a cross-validation.
    position : ndarray of shape (n_rows, 2)
        The row and column of the coefficient in its subband.
    pixel : ndarray of shape (n_rows, 2)
        The row and column of the coefficient's centre in its image, as floats.
    shapes : list of (int, int)
        The shape of the subband in each image.

    See Also
    --------
    WaveletNeighborhoods : The transformer whose rows these are.

    References
    ----------
    M. J. Wainwright and E. P. Simoncelli, "Scale mixtures of Gaussians and the
    statistics of natural images", NIPS 12, 1999.

    Examples
    --------
    >>> from sklearn_gsm import WaveletNeighborhoods, datasets
    >>> images = [datasets.load_sample_photos()[0][:40, :60]]
    >>> neighborhoods = WaveletNeighborhoods(level=1)
    >>> rows = neighborhoods.fit_transform(images)
    >>> locations = neighborhoods.locate(images)
    >>> locations.position[31], locations.pixel[31]
    (array([1, 1]), array([2.5, 2.5]))
    >>> locations.to_maps(rows[:, 0])[0].shape
    (20, 30)
    """

    image: Array
    position: Array
    pixel: Array
    shapes: list[Shape]

    def to_maps(self, values: ArrayLike) -> list[Array]:
        """Arrange one value per row as one map per image.

        Parameters
        ----------
        values : array-like of shape (n_rows, ...)
            A number or an array for each row, such as its score or its multiplier.

        Returns
        -------
        list of ndarray of shape (height, width, ...)
            For each image, the values at their positions in the subband. A position
            whose row wasn't kept has NaN.
        """
        check_unmasked(values, "values")
        per_row = np.asarray(values)
        if per_row.shape[:1] != self.image.shape:
            raise ValueError(
                f"Expected one value for each of {len(self.image)} rows; "
                f"got shape {per_row.shape}."
            )
        maps = [np.full(shape + per_row.shape[1:], np.nan) for shape in self.shapes]
        starts = np.searchsorted(self.image, np.arange(len(maps) + 1))
        for i, image_map in enumerate(maps):
            y, x = self.position[starts[i] : starts[i + 1]].T
            image_map[y, x] = per_row[starts[i] : starts[i + 1]]
        return maps
