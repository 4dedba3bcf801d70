"""The steerable pyramid."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from .._base import check_count, choose
from .._typing import Array, Shape
from .input import check_size, read_luminance
from .spectra import Level, MirrorLevel, PeriodicLevel, level_shape

Band: TypeAlias = tuple[int, int]
Key: TypeAlias = Band | str

HIGHPASS, LOWPASS = "residual_highpass", "residual_lowpass"
_BOUNDARIES: dict[str, type[Level]] = {"mirror": MirrorLevel, "periodic": PeriodicLevel}


def smallest_side(n_levels: int) -> int:
    """The shortest side that leaves two samples to filter at the coarsest level."""
    return 2 ** (n_levels - 1) + 1


@dataclass(frozen=True)
class SteerablePyramid:
    """The steerable pyramid of Simoncelli and Freeman (1995), exact at any size.

    It is a tight frame: the squares of the real coefficients sum to the squares of
    the pixels. Level ``l`` has ``ceil(side / 2**l)`` samples a side. Orientation
    ``k`` responds to variation along the direction ``k * pi / n_orientations``
    clockwise from horizontal, so orientation 0 finds vertical edges.

    With ``boundary="periodic"``, level ``l`` times ``2**l`` is that of pyrtools'
    ``SteerablePyramidFreq(height=n_levels, order=n_orientations - 1)``, under the
    same keys.

    Parameters
    ----------
    n_levels : int, default=3
        Number of octaves that are split into orientations.
    n_orientations : int, default=6
        Number of bands in each level.
    boundary : {"mirror", "periodic"}, default="mirror"
        How the image goes on beyond its edges. Wrapping around draws a false edge
        wherever opposite borders differ.
    is_complex : bool, default=False
        Whether each band has its Hilbert transform as an imaginary part, which
        makes quadrature pairs. Needs at least two orientations.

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
    >>> coefficients[0, 0] *= 2  # sharpen the vertical edges
    >>> pyramid.reconstruct(coefficients).shape
    (33, 47)
    """

    n_levels: int = 3
    n_orientations: int = 6
    boundary: str = "mirror"
    is_complex: bool = False

    def __post_init__(self) -> None:
        check_count(self.n_levels, "n_levels")
        check_count(self.n_orientations, "n_orientations", 2 if self.is_complex else 1)
        choose(_BOUNDARIES, self.boundary, "boundary")

    def keys(self) -> list[Key]:
        """List the keys of a full decomposition, from fine to coarse."""
        return [HIGHPASS, *np.ndindex(self.n_levels, self.n_orientations), LOWPASS]

    def decompose(
        self, image: Any, keys: Iterable[Key] | None = None
    ) -> dict[Key, Array]:
        """Split an image into subbands.

        Parameters
        ----------
        image : array, Pillow image or path
            One image. Colour becomes luminance.
        keys : iterable, optional
            The subbands to compute, if not all.

        Returns
        -------
        coefficients : dict of ndarray
            ``"residual_highpass"``, ``(level, orientation)`` for each band and
            ``"residual_lowpass"``. Single precision for a float32 image.
        """
        known = self.keys()
        wanted = known if keys is None else list(keys)
        if unknown := [key for key in wanted if key not in known]:
            raise ValueError(f"{self} has no subband {unknown[0]!r}.")
        pixels = read_luminance(image, "The image")
        check_size(pixels.shape, smallest_side(self.n_levels), "The image")

        # Without its offset, a constant image has bands that are exactly zero, and
        # a large offset costs single precision no digits.
        offset = pixels[pixels.shape[0] // 2, pixels.shape[1] // 2]
        finest = self._level(pixels.shape, 0, pixels.dtype)
        spectrum = finest.forward(pixels - offset)

        found: dict[Key, Array] = {}
        if HIGHPASS in wanted:
            found[HIGHPASS] = finest.inverse(spectrum * finest.highpass())
        for index in range(self.n_levels):
            if chosen := [
                k for k in range(self.n_orientations) if (index, k) in wanted
            ]:
                level = self._level(pixels.shape, index, pixels.dtype)
                bands = self._bands(level, spectrum[level.corner()], chosen)
                found.update({(index, k): band for k, band in bands.items()})
        if LOWPASS in wanted:
            level = self._level(pixels.shape, self.n_levels, pixels.dtype)
            lowpass = level.inverse(spectrum[level.corner()] * level.lowpass())
            found[LOWPASS] = lowpass + offset * (pixels.size / lowpass.size) ** 0.5
        return {key: found[key] for key in wanted}

    def reconstruct(self, coefficients: Mapping[Key, Array]) -> Array:
        """Rebuild an image from all of its subbands, edited or not.

        The result is the image whose coefficients are nearest to the given ones in
        the least-squares sense. Of complex bands, the real part is used.
        """
        real = self._check_coefficients(coefficients)
        shape, dtype = real[HIGHPASS].shape, real[HIGHPASS].dtype
        finest = self._level(shape, 0, dtype)
        spectrum = finest.forward(real[HIGHPASS]) * finest.highpass()
        for index in range(self.n_levels):
            level = self._level(shape, index, dtype)
            bands = [real[index, k] for k in range(self.n_orientations)]
            spectrum[level.corner()] += level.synthesize(bands)
        level = self._level(shape, self.n_levels, dtype)
        spectrum[level.corner()] += level.forward(real[LOWPASS]) * level.lowpass()
        return finest.inverse(spectrum)

    def _level(self, image_shape: Shape, index: int, dtype: np.dtype) -> Level:
        return _BOUNDARIES[self.boundary](
            image_shape, index, self.n_orientations, dtype
        )

    def _bands(
        self, level: Level, spectrum: Array, chosen: list[int]
    ) -> dict[int, Array]:
        bands = dict(level.analyze(spectrum, chosen, quadrature=False))
        if self.is_complex:
            for k, imaginary in level.analyze(spectrum, chosen, quadrature=True):
                bands[k] = bands[k].astype(np.result_type(imaginary, np.complex64))
                bands[k].imag = imaginary
        return bands

    def _check_coefficients(
        self, coefficients: Mapping[Key, Array]
    ) -> dict[Key, Array]:
        if odd := set(coefficients).symmetric_difference(self.keys()):
            raise ValueError(
                f"Subband {odd.pop()!r} is missing, or is no subband of {self}. "
                "To remove a subband from the image, fill it with zeros."
            )
        real = {key: np.real(values) for key, values in coefficients.items()}
        image_shape = real[HIGHPASS].shape
        residuals = {HIGHPASS: 0, LOWPASS: self.n_levels}
        for key, values in real.items():
            level = residuals[key] if isinstance(key, str) else key[0]
            if values.shape != (expected := level_shape(image_shape, level)):
                raise ValueError(
                    f"Subband {key!r} has shape {values.shape}; expected {expected}."
                )
        dtype = np.result_type(np.float32, *{values.dtype for values in real.values()})
        return {key: values.astype(dtype, copy=False) for key, values in real.items()}
