"""Which coefficients make up a row, and where in the subbands and the image it lies.

A ``Neighborhood`` describes the neighbours relative to any coefficient, and
``paper_neighborhood`` is the paper's. A ``Stencil`` applies one to a particular band,
and gathers its rows. ``RowLocations`` says where they came from.

A neighbour's vertical index depends only on the central coefficient's vertical index,
and likewise horizontally. So two small tables per image shape locate every neighbour,
and gathering a column of the rows is one ``take`` from a subband.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil
from operator import index
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._utils.types import Array, Shape
from .._utils.validation import check_count, check_flag, check_unmasked, choose
from .pyramid import Band, Subbands, smallest_side
from .subbands import Axis, Transform, n_levels_for


@dataclass(frozen=True)
class Neighborhood:
    """The coefficients that follow the central one in a row.

    They come in the order of the three parameters.

    Parameters
    ----------
    offsets : sequence of (int, int), default=()
        Positions in the same subband, as steps (down, right) from the centre.
    other_orientations : bool, default=False
        Whether to add the nearest coefficient of each other band of the same level.
    n_ancestors : int, default=0
        How many coarser levels add their nearest coefficient of the same
        orientation: 1 for the parent, and 2 for the grandparent too.

    See Also
    --------
    WaveletNeighborhoods : The rows of one subband.
    SubbandModel : A density for the rows of every subband.

    References
    ----------
    M. J. Wainwright and E. P. Simoncelli, "Scale mixtures of Gaussians and the
    statistics of natural images", NIPS 12, 1999, section 2.2.

    Examples
    --------
    >>> from sklearn_gsm import Neighborhood, WaveletNeighborhoods
    >>> pair = Neighborhood(offsets=[(0, 4)], n_ancestors=1)
    >>> WaveletNeighborhoods(neighborhood=pair).fit(["a.png"]).get_feature_names_out()
    array(['center', 'right4', 'parent'], dtype=object)

    These are the paper's 11 neighbours, in a pyramid of six orientations:

    >>> adjacent = [(-1, 0), (0, -1), (0, 1), (1, 0)]
    >>> paper = Neighborhood(adjacent, other_orientations=True, n_ancestors=2)
    """

    offsets: Sequence[tuple[int, int]] = ()
    other_orientations: bool = False
    n_ancestors: int = 0

    def __post_init__(self) -> None:
        """Check the fields, and store the offsets as tuples, which can't change."""
        check_flag(self.other_orientations, "other_orientations")
        check_count(self.n_ancestors, "n_ancestors", 0)
        try:
            offsets = tuple((index(down), index(right)) for down, right in self.offsets)
        except (TypeError, ValueError):
            message = f"offsets must be pairs of integers; got {self.offsets}."
            raise ValueError(message) from None
        if (0, 0) in offsets or len(set(offsets)) < len(offsets):
            raise ValueError(
                "offsets must differ from each other and from (0, 0), which is always "
                f"the first column; got {offsets}."
            )
        object.__setattr__(self, "offsets", offsets)


def paper_neighborhood() -> Neighborhood:
    """Return the neighbourhood of N = 11 coefficients of the paper.

    Wainwright and Simoncelli (1999, section 2.2) use the coefficients "at 4 adjacent
    positions, 5 orientations, and 2 scales". With the central one, a row has 12.

    The paper doesn't say which two scales. We take the next two coarser ones, the
    parent and the grandparent, because the finest level has no finer one. The count is
    ``4 + (n_orientations - 1) + 2``, so it is 11 only with six orientations.
    """
    adjacent = [(-1, 0), (0, -1), (0, 1), (1, 0)]
    return Neighborhood(adjacent, other_orientations=True, n_ancestors=2)


def _square_neighborhood(radius: int) -> Neighborhood:
    """Return all positions of the same subband within ``radius`` steps on each axis."""
    steps = range(-radius, radius + 1)
    return Neighborhood([(y, x) for y in steps for x in steps if y or x])


_NAMED_NEIGHBORHOODS = {
    "paper": paper_neighborhood(),
    "center": Neighborhood(),
    "3x3": _square_neighborhood(1),
    "5x5": _square_neighborhood(2),
}


def sample_positions(
    image: Array, n_rows: int, limit: float | None, seed: Sequence[int]
) -> Array:
    """Draw up to ``limit`` of the positions ``range(n_rows)``, or all for None; sorted.

    The draw depends only on the seed and the image, so it is the same in any process,
    and whichever other images are in the call. The positions of the darkest and the
    brightest pixel are added to the seed. Different images of one size thus keep
    different rows, and a change of units doesn't alter which.
    """
    if limit is None or n_rows <= limit:
        return np.arange(n_rows)
    rng = np.random.default_rng([*seed, int(image.argmin()), int(image.argmax())])
    return np.sort(rng.choice(n_rows, ceil(limit), replace=False, shuffle=False))


class Column(NamedTuple):
    """One column of the rows: its name, its band, and its steps (down, right)."""

    name: str
    band: Band
    offset: tuple[int, int] = (0, 0)


class Stencil:
    """A neighbourhood applied to one band of a transform, which gathers its rows.

    Attributes
    ----------
    transform : Transform
        The decomposition that the coefficients come from.
    band : (int, int)
        The level and orientation of the central coefficients.
    columns : list of Column
        Where each column of the rows comes from. The first is the central coefficient.
    bands : set of (int, int)
        All bands that the columns need.
    """

    def __init__(
        self, transform: Transform, band: Band, neighborhood: str | Neighborhood
    ) -> None:
        if not isinstance(neighborhood, Neighborhood):
            neighborhood = choose(_NAMED_NEIGHBORHOODS, neighborhood, "neighborhood")
        self.transform = transform
        self.band = band
        self.columns = list(_columns(neighborhood, band, transform.n_orientations))
        self.bands = {column.band for column in self.columns}

    @property
    def smallest_side(self) -> int:
        """The shortest side, in pixels, of an image that rows can be made from.

        The image must have the coarsest band. The central band also needs twice as many
        coefficients a side as the largest offset, so that it can be mirrored.
        """
        radius = max(abs(step) for column in self.columns for step in column.offset)
        step = self.transform.finest_step * 2 ** self.band[0]
        return max(smallest_side(n_levels_for(self.bands)), (2 * radius - 1) * step + 1)

    def axes(self, image_shape: Shape) -> list[Axis]:
        """Return the vertical and horizontal positions of the central coefficients."""
        return self.transform.axes(image_shape, self.band)

    def n_rows(self, image_shape: Shape, limit: float | None = None) -> int:
        """Return the number of central coefficients in an image, up to ``limit``."""
        vertical, horizontal = self.axes(image_shape)
        return int(min(vertical.size * horizontal.size, limit or np.inf))

    def positions(
        self, pixels: Array, limit: float | None = None, seed: Sequence[int] = ()
    ) -> tuple[Array, ...]:
        """Return the indices ``(y, x)`` of up to ``limit`` central coefficients.

        If all are kept, the two have the shapes (height, 1) and (1, width), which saves
        listing every position.
        """
        height, width = (axis.size for axis in self.axes(pixels.shape))
        if limit is None or height * width <= limit:
            return np.ix_(np.arange(height), np.arange(width))
        return np.divmod(sample_positions(pixels, height * width, limit, seed), width)

    def gather(
        self, out: Array, subbands: Subbands, image_shape: Shape, y: Array, x: Array
    ) -> None:
        """Write the rows at these positions to ``out``, in row-major order.

        A column whose band isn't in ``subbands`` is left as it is.
        """
        vertical, horizontal = _index_tables(self, image_shape)
        for j, column in enumerate(self.columns):
            if column.band in subbands:
                indices = vertical[j].take(y) + horizontal[j].take(x)
                out[:, j] = subbands[column.band].take(indices.ravel())

    def rows(self, subbands: Subbands, image_shape: Shape, y: Array, x: Array) -> Array:
        """Return the rows at these positions, given all the ``bands``."""
        shape = np.broadcast(y, x).size, len(self.columns)
        rows = np.empty(shape, subbands[self.band].dtype, order="F")
        self.gather(rows, subbands, image_shape, y, x)
        return rows


def _columns(members: Neighborhood, band: Band, n_bands: int) -> Iterator[Column]:
    """Yield the columns of a band's rows, in order. Each level has ``n_bands``."""
    level, orientation = band
    yield Column("center", band)
    for down, right in members.offsets:
        steps = {"up": -down, "down": down, "left": -right, "right": right}
        name = "_".join(f"{direction}{n}" for direction, n in steps.items() if n > 0)
        yield Column(name, band, (down, right))
    for k in range(n_bands):
        if members.other_orientations and k != orientation:
            yield Column(f"orientation{k}", (level, k))
    for n_up in range(1, members.n_ancestors + 1):
        name = "parent" if n_up == 1 else "great_" * (n_up - 2) + "grandparent"
        yield Column(name, (level + n_up, orientation))


@functools.lru_cache(maxsize=256)
def _index_tables(stencil: Stencil, image_shape: Shape) -> tuple[Array, Array]:
    """Return two tables, of shapes (n_columns, height) and (n_columns, width).

    Column ``j`` of the row centred on ``(y, x)`` is found in its flattened band at the
    index ``vertical[j, y] + horizontal[j, x]``.
    """
    vertical, horizontal = [], []
    for _, band, offset in stencil.columns:
        axes = stencil.transform.axes(image_shape, band)
        y, x = map(_neighbor_indices, stencil.axes(image_shape), axes, offset)
        vertical.append(y * axes[1].size)
        horizontal.append(x)
    return np.array(vertical), np.array(horizontal)


def _neighbor_indices(central: Axis, other: Axis, step: int) -> Array:
    """Along one axis, return a neighbour's index in its band for each central index.

    With no step, the neighbour is the nearest coefficient of the band ``other``. A step
    stays in the central band, and is reflected at the edges. If the reflection lands on
    the central coefficient itself, the step is taken in the opposite direction instead.
    """
    if not step:
        return other.nearest(central.centers())
    indices, last = np.arange(central.size), central.size - 1
    reflected = last - np.abs(last - np.abs(indices + step))
    return np.where(reflected == indices, indices - step, reflected)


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
