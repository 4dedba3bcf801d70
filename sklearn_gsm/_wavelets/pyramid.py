"""The steerable pyramid of Simoncelli and Freeman (1995).

The image is transformed to the frequency domain once. A subband is then the inverse
transform of that spectrum times a filter. A coarse level's filters pass only low
frequencies, so the others are cropped first, which subsamples without aliasing.

This module has the public class, which checks its arguments and divides the work.
``spectra`` has the filters and the transforms of one level.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from .._io.images import check_channel, check_size, read_luminance, refuse_no_data
from .._utils.parallel import map_threads
from .._utils.types import Array, ImageLike, Shape
from .._utils.validation import check_common_parameters, check_count, check_flag, choose
from .spectra import Level, MirrorLevel, PeriodicLevel, level_shape

Band = tuple[int, int]  # A level and an orientation.
Key = Band | str
Subbands = dict[Key, Array]

HIGHPASS, LOWPASS = "residual_highpass", "residual_lowpass"
MAX_LEVELS = 16  # More would need an image of over a gigapixel.
LEVELS_NEED = "unless you use finer or fewer levels, it needs"  # For check_size.
_BOUNDARIES: dict[str, type[Level]] = {"mirror": MirrorLevel, "periodic": PeriodicLevel}


def smallest_side(n_levels: int) -> int:
    """Return the shortest side that leaves two samples at the coarsest level."""
    return 2 ** (n_levels - 1) + 1


@dataclass(frozen=True)
class SteerablePyramid:
    """The steerable pyramid, which splits an image by scale and by orientation.

    It can be inverted exactly at any image size. It is a tight frame: the squares of
    the real coefficients sum to the squares of the pixels. Level ``l`` has
    ``ceil(side / 2**l)`` samples a side. Orientation ``k`` responds to variation along
    the direction ``k * pi / n_orientations`` clockwise from horizontal, so orientation
    0 finds vertical edges.

    With ``boundary="periodic"``, level ``l`` times ``2**l`` equals that of pyrtools'
    ``SteerablePyramidFreq(height=n_levels, order=n_orientations - 1)``, under the
    same keys, down to the first level that has an odd side.

    Parameters
    ----------
    n_levels : int, default=3
        The number of octaves that are split into orientations.
    n_orientations : int, default=6
        The number of bands in each level.
    boundary : {"mirror", "periodic"}, default="mirror"
        How the image is continued beyond its edges. A periodic continuation has a false
        edge wherever opposite borders differ.
    is_complex : bool, default=False
        Whether each band has its Hilbert transform as an imaginary part, which
        makes quadrature pairs. This needs at least two orientations.
    n_jobs : int, default=None
        How many threads ``decompose`` uses. Results don't depend on it.

    See Also
    --------
    WaveletNeighborhoods : Rows of neighbouring coefficients of this pyramid.

    References
    ----------
    E. P. Simoncelli and W. T. Freeman, "The steerable pyramid: A flexible architecture
    for multi-scale derivative computation", ICIP, 1995.

    J. Portilla and E. P. Simoncelli, "A parametric texture model based on joint
    statistics of complex wavelet coefficients", International Journal of Computer
    Vision 40, 2000.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_gsm import SteerablePyramid
    >>> image = np.random.default_rng(0).random((33, 47))
    >>> pyramid = SteerablePyramid(n_levels=2, n_orientations=4)
    >>> coefficients = pyramid.decompose(image)
    >>> coefficients[1, 3].shape
    (17, 24)
    >>> np.allclose(pyramid.reconstruct(coefficients), image)
    True
    >>> coefficients[0, 0] *= 2  # Sharpen the vertical edges.
    >>> pyramid.reconstruct(coefficients).shape
    (33, 47)
    """

    n_levels: int = 3
    n_orientations: int = 6
    boundary: str = "mirror"
    is_complex: bool = False
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        check_common_parameters(self)
        check_flag(self.is_complex, "is_complex")
        check_count(self.n_levels, "n_levels", 1, MAX_LEVELS)
        check_count(self.n_orientations, "n_orientations", 2 if self.is_complex else 1)
        choose(_BOUNDARIES, self.boundary, "boundary")

    def keys(self) -> list[Key]:
        """List the keys of a full decomposition, from fine to coarse.

        Returns
        -------
        list of length n_levels * n_orientations + 2
            First ``"residual_highpass"``, then ``(level, orientation)`` for each band,
            and last ``"residual_lowpass"``.
        """
        return [HIGHPASS, *np.ndindex(self.n_levels, self.n_orientations), LOWPASS]

    def decompose(
        self,
        image: ImageLike,
        keys: Iterable[Key] | None = None,
        *,
        channel: int | None = None,
    ) -> Subbands:
        """Split an image into subbands.

        Parameters
        ----------
        image : array-like of shape (height, width[, n_channels]), Pillow image or path
            One image.
        keys : iterable, default=None
            The keys of the subbands to compute. None means all of ``keys()``.
        channel : int, default=None
            The index of the channel to use. If None, the image must be grey or RGB, and
            colour is reduced to its luminance.

        Returns
        -------
        dict of ndarray
            The subbands, by key. Those of level ``l`` have shape
            ``(ceil(height / 2**l), ceil(width / 2**l))``. The high-pass residual has
            the shape of level 0, and the low-pass residual that of level ``n_levels``.
            A float32 image gives single precision.

        Notes
        -----
        The central pixel's value is subtracted before filtering, and added back to the
        low-pass residual. A constant image thus has bands that are exactly zero, and a
        large offset costs no precision.
        """
        known = self.keys()
        wanted = known if keys is None else list(keys)
        if unknown := [key for key in wanted if key not in known]:
            raise ValueError(f"{self} has no subband {unknown[0]!r}.")
        check_channel(channel)
        pixels = read_luminance(image, "The image", channel)
        check_size(pixels.shape, smallest_side(self.n_levels), "The image", LEVELS_NEED)
        refuse_no_data(pixels, "The image")
        parts = self._decompose_in_turn(pixels, wanted)
        subbands = {key: values for part in parts for key, values in part.items()}
        return {key: subbands[key] for key in wanted}

    def reconstruct(self, coefficients: Mapping[Key, Array]) -> Array:
        """Rebuild an image from all of its subbands, which may have been edited.

        Parameters
        ----------
        coefficients : dict of ndarray
            Every subband, with the keys and shapes that ``decompose`` gives. Of complex
            bands, only the real part is used.

        Returns
        -------
        ndarray of shape (height, width)
            The image whose coefficients are nearest to the given ones, in the sense of
            least squares.
        """
        real = self._check_coefficients(coefficients)
        *levels, coarsest = self._levels(real[HIGHPASS].shape, real[HIGHPASS].dtype)
        finest = levels[0]
        spectrum = finest.forward(real[HIGHPASS]) * finest.highpass()
        for level in levels:
            bands = [real[level.index, k] for k in range(self.n_orientations)]
            spectrum[level.corner()] += level.synthesize(bands)
        lowpass = coarsest.forward(real[LOWPASS]) * coarsest.lowpass()
        spectrum[coarsest.corner()] += lowpass
        return finest.inverse(spectrum, np.ones_like(finest.highpass()))

    def _decompose_in_turn(
        self, pixels: Array, keys: Collection[Key]
    ) -> Iterator[Subbands]:
        """Yield one or two subbands at a time. Only the image's spectrum is kept."""
        height, width = pixels.shape
        offset = pixels[height // 2, width // 2]
        levels = self._levels(pixels.shape, pixels.dtype)
        finest, coarsest = levels[0], levels[-1]
        spectrum = finest.forward(pixels - offset)

        def compute(task: str | tuple[int, set[int]]) -> Subbands:
            if isinstance(task, tuple):
                level, orientations = task
                return self._bands(levels[level], spectrum, orientations)
            if task == HIGHPASS:
                return {HIGHPASS: finest.inverse(spectrum, finest.highpass())}
            values = coarsest.inverse(spectrum[coarsest.corner()], coarsest.lowpass())
            return {LOWPASS: values + offset * (height * width / values.size) ** 0.5}

        residuals = [key for key in (HIGHPASS, LOWPASS) if key in keys]
        tasks: list = [*residuals, *self._mirror_pairs(keys)]
        return map_threads(compute, tasks, self.n_jobs)

    def _levels(self, image_shape: Shape, dtype: np.dtype) -> list[Level]:
        """Return the levels that have bands, and then that of the low-pass residual."""
        make_level, indices = _BOUNDARIES[self.boundary], range(self.n_levels + 1)
        return [make_level(image_shape, i, self.n_orientations, dtype) for i in indices]

    def _mirror_pairs(self, wanted: Collection[Key]) -> Iterable[tuple[int, set[int]]]:
        """Group the wanted bands into tasks, each a level and one or two orientations.

        Orientations ``k`` and ``n - k`` are mirror images. ``MirrorLevel`` computes
        both from the same transforms, so they belong in one task.
        """
        n = self.n_orientations
        for level, k in np.ndindex(self.n_levels, n // 2 + 1):
            if orientations := {j for j in (k, n - k) if (level, j) in wanted}:
                yield level, orientations

    def _bands(self, level: Level, spectrum: Array, orientations: set[int]) -> Subbands:
        """Compute some bands of one level from the spectrum of the whole image."""
        corner = spectrum[level.corner()]
        bands = dict(level.analyze(corner, orientations, quadrature=False))
        if self.is_complex:
            for k, imaginary in level.analyze(corner, orientations, quadrature=True):
                bands[k] = bands[k].astype(np.result_type(imaginary, np.complex64))
                bands[k].imag = imaginary
        return {(level.index, k): band for k, band in bands.items()}

    def _check_coefficients(self, coefficients: Mapping[Key, Array]) -> Subbands:
        """Check the keys and shapes, and return the real parts in one float type."""
        if wrong_keys := set(coefficients).symmetric_difference(self.keys()):
            raise ValueError(
                f"Subband {wrong_keys.pop()!r} is missing, or is no subband of {self}. "
                "To remove a subband from the image, fill it with zeros."
            )
        real = {key: np.real(values) for key, values in coefficients.items()}
        residual_levels = {HIGHPASS: 0, LOWPASS: self.n_levels}
        for key, values in real.items():
            level = residual_levels[key] if isinstance(key, str) else key[0]
            expected = level_shape(real[HIGHPASS].shape, level)
            if values.shape != expected:
                raise ValueError(
                    f"Subband {key!r} has shape {values.shape}; expected {expected}."
                )
        dtype = np.result_type(np.float32, *{values.dtype for values in real.values()})
        return {key: values.astype(dtype, copy=False) for key, values in real.items()}
