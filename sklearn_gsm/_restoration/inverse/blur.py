"""Convolution of a scene that goes on beyond the image's border.

The scene is larger than the image by the kernel's reach on every side, and the image is
its "valid" convolution. So nothing is assumed about the pixels outside the image. They
are unknowns like the others, and the border causes no ringing.

A widefield microscope's kernel may be as large as the volume, whose scene would then
have eight times its voxels. So a volume's margins are narrower than a long reach, and
the convolution wraps around. Light from far outside is a smooth haze, which the margins
can imitate.
"""

from collections.abc import Iterable

import numpy as np
from scipy import fft

from ..._utils.types import Array

# A patch's contrast leaves out the frequencies below about this, in cycles per pixel.
_LOWEST_FREQUENCY = 0.04
_MIN_SIGNAL = 0.02  # A smaller share of the noise's variance can't be measured.
# A volume's margin is the kernel's reach up to this many voxels. It then stays at half
# the reach, which keeps the volume's own light from wrapping around, up to twice this.
VOLUME_MARGIN = 16


class Blur:
    """A kernel with odd sides, as a linear map from scenes to images of one shape.

    An image may be a volume. ``margins`` pads it to a scene, and ``inside`` crops a
    scene to an image.
    """

    def __init__(self, kernel: Array, shape: tuple[int, ...]) -> None:
        margins = reach = np.array(kernel.shape) // 2
        if kernel.ndim == 3:
            halves = np.clip((reach + 1) // 2, VOLUME_MARGIN, 2 * VOLUME_MARGIN)
            margins = np.minimum(reach, halves)
        self.is_identity = kernel.size == 1
        self.margins = [(margin, margin) for margin in margins]
        self.inside = tuple(map(slice, margins, margins + shape))
        self._image_shape, self._scene_shape = shape, 2 * margins + shape
        self._size = [fft.next_fast_len(n, real=True) for n in self._scene_shape]
        # Light that goes further than half the array can't be represented, and is lost.
        kept = np.minimum(reach, (np.array(self._size) - 1) // 2)
        kernel = kernel[tuple(map(slice, reach - kept, reach + kept + 1))]
        wrapped = np.zeros(self._size, np.float32)
        # The kernel is moved back by the margins, so that the image begins at index 0.
        places = map(np.arange, -kept - margins, kept + 1 - margins)
        wrapped[np.ix_(*map(np.mod, places, self._size))] = kernel
        self._transfer = fft.rfftn(wrapped)
        self._transposed = self._transfer.conj()
        self._power = np.abs(self._transfer) ** 2

    def apply(self, scene: Array) -> Array:
        """Return the image of a scene."""
        return self._filter(scene, self._transfer, self._image_shape)

    def adjoint(self, image: Array) -> Array:
        """Apply the transpose of the map, which spreads an image over the scene."""
        return self._filter(image, self._transposed, self._scene_shape)

    def invert_periodic(self, scene: Array, ridge: float) -> Array:
        """Apply ``(H' H + ridge I)^-1``, where the blur ``H`` wraps around."""
        return self._filter(scene, 1 / (self._power + np.float32(ridge)), scene.shape)

    def wiener_errors(self, contrast: float) -> tuple[float, float]:
        """Return the scene's contrast, and the error of a Wiener filter's estimate.

        ``contrast`` is that of the image with its noise, which has unit variance. The
        scene's power is taken to fall as the frequency squared, as in photographs.
        Without blur the errors are those at missing pixels, which scale with contrast.
        """
        if self.is_identity:
            return contrast, contrast
        down, across = fft.fftfreq(self._size[0]), fft.rfftfreq(self._size[1])
        squares = np.add.outer(down**2, across**2)
        shape = squares / (squares + _LOWEST_FREQUENCY**2) ** 2
        signal = max(contrast**2 - 1, _MIN_SIGNAL)
        spectrum = shape * signal / np.mean(shape * self._power)
        errors = spectrum / (1 + spectrum * self._power)
        return float(np.sqrt(spectrum.mean())), float(np.sqrt(errors.mean()))

    def sigma_after_step(self, error: float, penalty: float, factor: float) -> float:
        """Return the denoiser's level after ``DataTerm.step``, given the error before.

        The step lets in the image's noise, and keeps the old error at the frequencies
        that the blur removes. That noise isn't white. Its peak power counts, since the
        denoiser would take any excess for detail. Without blur, a missing pixel keeps
        its whole error. The tuned ``factor`` can't take the level below the noise's.
        """
        if self.is_identity:
            return factor * float(np.hypot(error, 1))
        gains = np.float32(1 + penalty) / (self._power + np.float32(penalty))
        kept, noise = (1 - gains * self._power) ** 2, gains**2 * self._power
        variance = factor**2 * (error**2 * kept.mean() + noise.max())
        return float(np.sqrt(max(variance, noise.mean())))

    def _filter(self, values: Array, gains: Array, shape: Iterable[int]) -> Array:
        """Pad values with zeros, filter them, and crop the result to a shape.

        Taking one axis at a time spares the transforms of what is zero or is cropped.
        """
        *lengths, width = shape
        transform = fft.rfft(values, self._size[-1])
        for axis in reversed(range(len(lengths))):
            transform = fft.fft(transform, self._size[axis], axis, overwrite_x=True)
        transform *= gains
        for axis, length in enumerate(lengths):
            transform = fft.ifft(transform, axis=axis, overwrite_x=True)
            transform = transform[(slice(None),) * axis + (slice(length),)]
        return fft.irfft(transform, self._size[-1])[..., :width]
