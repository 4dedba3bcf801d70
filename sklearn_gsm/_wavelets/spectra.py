"""The filters of the steerable pyramid, applied in the frequency domain.

A band's response is the product of a radial factor, which selects a range of scales,
and an angular factor, which selects an orientation (Simoncelli and Freeman, 1995). The
formulas are those of Portilla and Simoncelli (2000).

``Level`` builds the filters. Its two subclasses apply them, each with the transform
that suits one kind of boundary: the Fourier transform for a periodic image, and cosine
and sine transforms for a mirrored one. Read ``PeriodicLevel`` first, which is simpler.

Every transform is orthonormal and the squared responses sum to 1. The pyramid is
therefore a tight frame, which means that its adjoint (its transpose, as a matrix)
inverts it.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import fft

from .._utils.types import Array, Shape

Sines = tuple[bool, bool]  # For each axis, whether its transform uses sines or cosines.
# A filter is computed in strips of this many values, whose temporaries stay in cache.
_STRIP_VALUES = 2**15
# Filters are kept for later images of the same shape, and are all dropped when they
# reach either limit. The default filters for 5 megapixels fit within the first.
_MAX_CACHED_BYTES, _MAX_CACHED_FILTERS = 400 * 2**20, 1000
_cached_filters: dict[Hashable, Array] = {}


class Frequencies(NamedTuple):
    """The vertical frequency, the horizontal one and their magnitude, in a strip.

    They are in units of a level's Nyquist frequency, and broadcast to one shape.
    """

    vertical: Array
    horizontal: Array
    radius: Array


def radial_response(radius: Array, peak: float, kind: str) -> Array:
    """Return ``cos(pi / 2 * log2(radius / peak))`` within an octave of ``peak``.

    ``radius`` is the magnitude of the frequency. Further from the peak the response is
    0, and writing the cosine as a sine makes that zero exact. The squares of responses
    whose peaks are an octave apart sum to 1. That is the ``kind`` "bandpass". A
    "lowpass" response stays at 1 below the peak, and a "highpass" one above it.
    """
    limits = {"bandpass": (0.5, 2.0), "lowpass": (1.0, 2.0), "highpass": (0.5, 1.0)}
    octaves = np.log2(np.clip(radius / peak, *limits[kind]))
    return np.sin(np.pi / 2 * (1 - np.abs(octaves)))


def angular_response(cosine: Array, n_orientations: int, quadrature: bool) -> Array:
    """Return ``gain * cosine**(n_orientations - 1)``.

    ``cosine`` is that of the angle between the frequency and the band's orientation.
    The gain makes the squares of the responses of all orientations sum to 1. With
    ``quadrature`` the response is multiplied by the sign of the cosine, which gives the
    Hilbert transform of the band, apart from a constant phase.
    """
    order = n_orientations - 1
    gain = math.sqrt(4**order / (n_orientations * math.comb(2 * order, order)))
    response = gain * np.sign(cosine) if quadrature else np.full_like(cosine, gain)
    for _ in range(order):  # np.power is many times slower on negative numbers.
        response *= cosine
    return response


def level_shape(image_shape: Shape, level: int) -> Shape:
    """Return the shape of an image after halving it ``level`` times, rounding up."""
    return -(-image_shape[0] // 2**level), -(-image_shape[1] // 2**level)


@dataclass(frozen=True)
class Level(ABC):
    """The frequencies and filters of one level, for images of one shape.

    A level's spectrum is the low-frequency corner of the image's spectrum, unfiltered.
    Its bands peak at half of its Nyquist frequency.

    Attributes
    ----------
    image_shape : (int, int)
        The shape of the whole image.
    index : int
        How many times the image is halved to reach this level.
    n_orientations : int
        The number of bands.
    dtype : dtype
        Either float32 or float64.
    octave : int, default=0
        Shifts the bands in frequency, but keeps this level's shape. The denoiser uses
        1 for the next level's bands, and -1 for the high-pass residual split into
        orientations.
    """

    image_shape: Shape
    index: int
    n_orientations: int
    dtype: np.dtype
    octave: int = 0

    @property
    def shape(self) -> Shape:
        """The shape of each band."""
        return level_shape(self.image_shape, self.index)

    @abstractmethod
    def forward(self, values: Array) -> Array:
        """Return the spectrum of an array of this level's shape."""

    @abstractmethod
    def inverse(self, spectrum: Array, response: Array) -> Array:
        """Return the array whose spectrum is ``spectrum * response``."""

    @abstractmethod
    def corner(self) -> tuple[Array | slice, slice]:
        """Return the index of this level's frequencies in the image's spectrum."""

    @abstractmethod
    def frequencies(self) -> tuple[Array, Array]:
        """Return the frequencies of the rows and the columns, in cycles per pixel."""

    @abstractmethod
    def analyze(
        self, spectrum: Array, orientations: Iterable[int], quadrature: bool
    ) -> Iterator[tuple[int, Array]]:
        """Yield ``(orientation, band)`` from this level's spectrum, in any order.

        With ``quadrature``, each band is replaced by its Hilbert transform.
        """

    @abstractmethod
    def synthesize(self, bands: Sequence[Array]) -> Array:
        """Return what the bands of all orientations add to this level's spectrum.

        This is the adjoint of ``analyze``.
        """

    def highpass(self) -> Array:
        """Return the response to the frequencies above this level's bands."""
        return self._cached(
            "highpass", lambda f: radial_response(f.radius, 1, "highpass")
        )

    def lowpass(self) -> Array:
        """Return the response to the frequencies below the previous level's bands."""
        return self._cached(
            "lowpass", lambda f: radial_response(f.radius, 0.5, "lowpass")
        )

    def _cached(
        self, name: Hashable, response: Callable[[Frequencies], Array]
    ) -> Array:
        """Compute ``response`` at all frequencies, in the level's precision; cache it.

        The magnitude at frequency 0 is raised, to avoid dividing by zero. Any value
        below all bands, which start at 1/8 or higher, would do.
        """
        key = (self, name)
        if (cached := _cached_filters.get(key)) is not None:
            return cached
        rows, horizontal = (f * 2 ** (self.index + 1) for f in self.frequencies())
        height, strips = -(-_STRIP_VALUES // len(horizontal)), []
        for top in range(0, len(rows), height):
            vertical = rows[top : top + height, None]
            radius = np.maximum(np.sqrt(vertical**2 + horizontal**2), 1 / 16)
            strip = response(Frequencies(vertical, horizontal, radius))
            single = np.complex64 if np.iscomplexobj(strip) else np.float32
            strips.append(strip.astype(np.result_type(single, self.dtype)))
        values = np.concatenate(strips, axis=-2)
        if 2 * values.nbytes <= _MAX_CACHED_BYTES:
            # Listing them first is safe while other threads add theirs.
            sizes = [kept.nbytes for kept in [values, *_cached_filters.values()]]
            if sum(sizes) > _MAX_CACHED_BYTES or len(sizes) > _MAX_CACHED_FILTERS:
                _cached_filters.clear()
            _cached_filters[key] = values
        return values

    def _oriented(
        self, f: Frequencies, orientations: list[int], quadrature: bool
    ) -> Array:
        """Stack some bands' real responses, which lack the factor ``_phase``."""
        angles = np.pi * np.reshape(orientations, (-1, 1, 1)) / self.n_orientations
        along = np.cos(angles) * f.horizontal + np.sin(angles) * f.vertical
        kind = "highpass" if self.octave < 0 else "bandpass"
        radial = radial_response(f.radius, 0.5 ** (1 + self.octave), kind)
        angular = angular_response(along / f.radius, self.n_orientations, quadrature)
        return radial * angular

    def _phase(self, quadrature: bool) -> complex:
        """Return the factor ``(-i)**(n_orientations - 1)`` that makes a band real.

        The Hilbert transform has one more factor of ``-i``. The result is imaginary if
        ``_oriented`` is an odd function of the frequency, and real if it is even.
        """
        return (1 + 0j, -1j, -1 + 0j, 1j)[(self.n_orientations - 1 + quadrature) % 4]


class PeriodicLevel(Level):
    """A level of an image that wraps around at its edges.

    The image is real, so its Fourier transform is kept only for the non-negative
    horizontal frequencies. A spectrum has shape (height, width // 2 + 1).
    """

    def forward(self, values: Array) -> Array:
        return fft.rfft2(values, norm="ortho")

    def inverse(self, spectrum: Array, response: Array) -> Array:
        columns = fft.ifft(spectrum * response, axis=0, norm="ortho", overwrite_x=True)
        return fft.irfft(columns, self.shape[1], norm="ortho", overwrite_x=True)

    def corner(self) -> tuple[Array | slice, slice]:
        rows = self._cycles() if self.index else slice(None)
        return rows, slice(self.shape[1] // 2 + 1)

    def frequencies(self) -> tuple[Array, Array]:
        height, width = self.image_shape
        return self._cycles() / height, np.arange(self.shape[1] // 2 + 1) / width

    def analyze(
        self, spectrum: Array, orientations: Iterable[int], quadrature: bool
    ) -> Iterator[tuple[int, Array]]:
        for k in orientations:
            yield k, self.inverse(spectrum, self._filter(k, quadrature))

    def synthesize(self, bands: Sequence[Array]) -> Array:
        spectra = map(self.forward, bands)
        adjoints = (self._filter(k, quadrature=False).conj() for k in range(len(bands)))
        return np.asarray(sum(map(np.multiply, spectra, adjoints)))

    def _cycles(self) -> Array:
        """Return each row's frequency in cycles per image: 0, 1, ..., -2, -1."""
        return fft.ifftshift(np.arange(self.shape[0]) - self.shape[0] // 2)

    def _filter(self, k: int, quadrature: bool) -> Array:
        """Return the complex response of the band of orientation ``k``."""
        key, phase = (k, quadrature), self._phase(quadrature)
        return self._cached(
            key, lambda f: phase * self._oriented(f, [k], quadrature)[0]
        )


class MirrorLevel(Level):
    """A level of an image that is mirrored at its edges.

    A mirrored image is a sum of cosines, so its spectrum is its discrete cosine
    transform, which is real and needs no padding. Filtering it is a symmetric
    convolution (Martucci, 1994). Along an axis on which the filter is an even function
    of the frequency, cosines stay cosines. Where it is odd, they become sines.

    An oriented filter is neither, so it is split into two parts. One is even in the
    horizontal frequency and the other is odd. Each part has its own inverse transform.
    Orientation ``k`` is the sum of the two results, and its mirror image ``n - k`` is
    their difference, so ``n`` bands cost ``n`` transforms.
    """

    def forward(self, values: Array, sines: Sines = (False, False)) -> Array:
        vertical, horizontal = (fft.dst if is_sine else fft.dct for is_sine in sines)
        scratch = self._scratch()
        scratch[:] = values
        columns = vertical(scratch, axis=0, norm="ortho", overwrite_x=True)
        return horizontal(columns, norm="ortho")

    def inverse(
        self, spectrum: Array, response: Array, sines: Sines = (False, False)
    ) -> Array:
        """Filter a cosine spectrum, and invert it with sines along the given axes.

        The highest frequency of a sine transform has no matching cosine, so it is zero.
        """
        vertical, horizontal = (fft.idst if is_sine else fft.idct for is_sine in sines)
        source, target = _matching_frequencies(sines)
        scratch = self._scratch()
        scratch[-1] = scratch[:, -1] = 0
        np.multiply(spectrum[source], response[source], out=scratch[target])
        columns = vertical(scratch, axis=0, norm="ortho", overwrite_x=True)
        return horizontal(columns, norm="ortho")

    def corner(self) -> tuple[Array | slice, slice]:
        return slice(self.shape[0]), slice(self.shape[1])

    def frequencies(self) -> tuple[Array, Array]:
        height, width = self.image_shape
        n_rows, n_columns = self.shape
        return np.arange(n_rows) / (2 * height), np.arange(n_columns) / (2 * width)

    def analyze(
        self, spectrum: Array, orientations: Iterable[int], quadrature: bool
    ) -> Iterator[tuple[int, Array]]:
        n, wanted = self.n_orientations, set(orientations)
        for k in {min(k, n - k) for k in wanted}:
            parts = self._parts(k, quadrature)
            filtered = [self.inverse(spectrum, part, sines) for sines, part in parts]
            if len(parts) == 1:
                yield k, filtered[0]
                continue
            even, odd = filtered
            if n - k in wanted:
                yield n - k, even - odd
            if k in wanted:
                yield k, np.add(even, odd, out=even)

    def synthesize(self, bands: Sequence[Array]) -> Array:
        spectrum = np.zeros(self.shape, self.dtype)
        for k in range(self.n_orientations // 2 + 1):
            parts = self._parts(k, quadrature=False)
            band, mirror = bands[k], bands[-k]
            signals = [band] if len(parts) == 1 else [band + mirror, band - mirror]
            for (sines, part), signal in zip(parts, signals, strict=True):
                source, target = _matching_frequencies(sines)
                spectrum[source] += self.forward(signal, sines)[target] * part[source]
        return spectrum

    def _scratch(self) -> Array:
        """Return an empty array of this level's shape, whose columns transform fast.

        If rows lie a power of two apart in memory, the values of a column compete for
        the same few lines of the processor's cache, and a transform can take three
        times as long. So these rows lie an odd multiple of 16 values apart.
        """
        height, width = self.shape
        odd_multiple = (width // 16 + 1) | 1
        return np.empty((height, 16 * odd_multiple), self.dtype)[:, :width]

    def _parts(self, k: int, quadrature: bool) -> list[tuple[Sines, Array]]:
        """Split the filter of orientation ``k`` into its even and its odd part.

        Even and odd refer to the horizontal frequency. With ``g`` the response of
        orientation ``k`` and ``m`` that of its mirror image, the parts are
        ``(g + m) / 2`` and ``(g - m) / 2``. A horizontal or vertical orientation is its
        own mirror image, up to sign, so it has only one part, which is ``g``.

        Each part is returned with the axes along which it is odd, and so gives sines.
        It is multiplied by the phase, and by ``i`` for each such axis. The product of
        those factors is always 1 or -1.
        """
        n, phase = self.n_orientations, self._phase(quadrature)
        is_odd = bool(phase.imag)
        if k == 0 or 2 * k == n:
            sines = [(False, is_odd) if k == 0 else (is_odd, False)]
        else:
            sines = [(is_odd, False), (not is_odd, True)]

        def compute(f: Frequencies) -> Array:
            signs = [(phase * 1j ** sum(axes)).real for axes in sines]
            if len(sines) == 1:
                return self._oriented(f, [k], quadrature) * signs[0]
            response, mirror = self._oriented(f, [k, n - k], quadrature)
            even = (response + mirror) * (signs[0] / 2)
            odd = (response - mirror) * (signs[1] / 2)
            return np.stack([even, odd])

        return list(zip(sines, self._cached((k, quadrature), compute), strict=True))


def _matching_frequencies(sines: Sines) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """Return indices of the same frequencies in a cosine spectrum and in this one.

    The frequencies of a cosine transform count from 0, and those of a sine transform
    from 1. Along an axis of sines, entry ``j`` of the cosines thus matches ``j - 1``.
    """
    source = tuple(slice(1, None) if is_sine else slice(None) for is_sine in sines)
    target = tuple(slice(None, -1) if is_sine else slice(None) for is_sine in sines)
    return source, target
