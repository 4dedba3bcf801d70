"""The solver for a linear measurement of a scene, plus noise.

It is half-quadratic splitting with the denoiser in place of the prior's step, which is
known as plug-and-play (Zhang et al., 2020). Each iteration moves the estimate toward
the data, and then denoises it. The noise level that the denoiser assumes falls from the
scene's contrast to the estimate's own error.

Without blur, the step toward the data just puts the observed pixels back. The last
iteration is then plain denoising of an image whose missing pixels are filled in, and it
is the only iteration if none is missing.

A volume arrives as one tall image, which has its slices one below the other. Its step
toward the data is three-dimensional, and the denoiser sees its slices across the
three axes in turn.
"""

from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from ..._utils.types import Array
from ..low_counts import denoise_with_binning
from ..noise.clipping import is_clipped_at
from ..patch.method import PatchDenoiser
from ..patch.prior import PatchPrior, default_prior
from ..patch.settings import Settings
from ..patches import rms_contrast
from ..standardization import Method, Planes, Standardization, Standardized
from .blur import Blur
from .data_term import DataTerm, VolumeTerm
from .fill import blank_regions, masked_out, mirror_into, wide_holes
from .psf import NO_BLUR, PSF
from .schedule import DEBLURRING, INPAINTING, VOLUMES, Iteration, Schedule

_N_PATCHES = 1500  # So many give the contrast well enough, in little time.
# If over this share of a volume's other voxels are zero too, its blank regions are a
# dark ground, and not the work of a mask.
_MAX_ZEROS = 0.01
_MIN_CONTRAST = 1e-3  # The prior can't be scaled to a constant image.


class Measurement(NamedTuple):
    """What is known about a tile.

    Attributes
    ----------
    observed : list of list of ndarray of shape (height, width)
        Each frame's channels, with NaN at the missing pixels.
    filled : list of list of ndarray of shape (height, width)
        The same with a smooth fill.
    noise : Standardization
        The steps for the noise that is to be removed.
    tolerance : Standardization
        The same for noise that is never zero, which the iterations need as a unit.
    """

    observed: Planes
    filled: Planes
    noise: Standardization
    tolerance: Standardization


class Solver(NamedTuple):
    """Restores tiles.

    Attributes
    ----------
    prior : PatchPrior or None
        The prior of patches. If None, it is the package's.
    method : callable or None
        What removes the noise if there is no blur. If None, the patch method does.
    psf : PSF
        The blur.
    schedule : Schedule or None
        The iterations. If None, they are those that were tuned for this kind of blur.
    depth : int
        The number of slices in a tile, if the blur is that of a volume.
    """

    prior: PatchPrior | None = None
    method: Method | None = None
    psf: PSF = NO_BLUR
    schedule: Schedule | None = None
    depth: int = 1

    def solve(self, tile: Measurement, n_threads: int) -> Planes:
        """Return the frames of a tile, with the channels of its noise restored.

        Regions that were masked out are no part of the picture, and stay at zero. The
        methods see its mirror image there, and under blur they count as missing.
        Without blur, any other blank region stays at zero too.
        """
        channels = tile.tolerance.channels
        observed, filled = (list(map(list, x)) for x in (tile.observed, tile.filled))
        if not len(channels):
            return filled
        masks = list(map(masked_out, _select(observed, channels)))
        for t, is_masked in enumerate(masks):
            if self.psf.is_volume:
                others = observed[t][channels[0]][~is_masked]
                is_masked &= np.mean(others == 0) < _MAX_ZEROS
            for c in channels if is_masked.any() else ():
                filled[t][c] = mirror_into(filled[t][c], is_masked)
                unseen = np.nan if self.psf.reach else filled[t][c]
                observed[t][c] = np.where(is_masked, unseen, observed[t][c])
        frames = self._solve(tile._replace(observed=observed, filled=filled), n_threads)
        for t, c in product(range(len(frames)), channels):
            is_zero = masks[t] if self.psf.reach else blank_regions(tile.observed[t][c])
            frames[t][c] = np.where(is_zero, 0, frames[t][c])
        return frames

    def _solve(self, tile: Measurement, n_threads: int) -> Planes:
        frames = [list(frame) for frame in tile.filled]
        channels = tile.tolerance.channels
        observed = _select(tile.observed, channels)
        is_missing = np.array([[np.isnan(x) for x in frame] for frame in observed])
        if is_missing.all():
            return frames
        if self.psf.reach:
            schedule = VOLUMES if self.psf.is_volume else DEBLURRING
            with fft.set_workers(n_threads):
                scene = self._iterate(tile, self.schedule or schedule, n_threads)
            return _replace(frames, channels, scene)
        if is_missing.any():
            scene = self._iterate(tile, self.schedule or INPAINTING, n_threads)
            for t, c in np.ndindex(is_missing.shape[:2]):
                np.copyto(scene[t][c], observed[t][c], where=~is_missing[t, c])
            frames = _replace(frames, channels, scene)
        if not len(tile.noise.channels):
            return frames
        method = self.method or partial(self._denoise, None)
        return _remove_noise(tile, frames, method, n_threads)

    def _iterate(self, tile: Measurement, schedule: Schedule, n_threads: int) -> Planes:
        """Return the scene in the channels of ``tile.tolerance``."""
        steps = tile.tolerance
        start = steps.standardize(_select(tile.filled, steps.channels))
        blurs, terms, scene = self._set_up(tile, start)
        if self.psf.is_volume:  # The noise's spectrum holds only for slices across z.
            start = start._replace(spectra=np.ones((len(steps.channels), 1, 1)))
            levels = [(contrast,) * 2 for contrast in map(_object_contrast, scene[0])]
        else:
            levels = list(map(Blur.wiener_errors, blurs, self._contrasts(scene)))

        margins = [(0, 0), (0, 0), *blurs[0].margins]
        scene = previous = np.pad(scene, margins, "symmetric")
        noise = np.zeros_like(scene)
        for step in schedule.iterations(*_shared(start, levels).T):
            for key, term in terms.items():
                scene[key] = term.bounded(scene[key])
            dual = step.dual_weight * noise
            moved = scene + schedule.momentum * (scene - previous) - dual
            previous = scene
            for (t, c), term in terms.items():
                moved[t, c] += term.step(moved[t, c], float(step.penalties[c]))
            moved += dual
            sigma_after = partial(Blur.sigma_after_step, factor=step.sigma_factor)
            left = list(map(sigma_after, blurs, step.errors, step.penalties))
            sigmas = _shared(start, left)[:, None, None]
            noise = self._find_noise(start, moved, sigmas, step, n_threads)
            scene = moved - noise
        shape = start.tile.shape[2:]
        return [
            [terms[t, c].result(x).reshape(shape) for c, x in enumerate(frame)]
            for t, frame in enumerate(scene)
        ]

    def _find_noise(
        self,
        start: Standardized,
        scene: Array,
        sigmas: Array,
        step: Iteration,
        n_threads: int,
    ) -> Array:
        """Return what an iteration's denoiser removes, at each channel's noise level.

        It sees a volume as one tall image, of the slices across the iteration's axis.
        """
        method = partial(self._denoise, step.settings)
        slices = np.moveaxis(scene, 2 + step.axis, 2)
        tall = slices.reshape(*scene.shape[:2], -1, slices.shape[-1])
        noise = sigmas * start.find_noise(method, tall / sigmas, n_threads)
        return np.moveaxis(noise.reshape(slices.shape), 2, 2 + step.axis)

    def _set_up(
        self, tile: Measurement, start: Standardized
    ) -> tuple[list[Blur], dict[tuple[int, int], DataTerm], Array]:
        """Return each channel's blur, each frame's terms of them, and the first guess.

        Hot pixels count as missing.
        """
        steps, shape = tile.tolerance, start.tile.shape[2:]
        if self.psf.is_volume:
            shape = self.depth, shape[0] // self.depth, shape[1]
        kernels = self.psf.kernels[steps.channels % len(self.psf.kernels)]
        blurs = [Blur(kernel, shape) for kernel in kernels]
        terms: dict[tuple[int, int], DataTerm] = {}
        guess = start.tile.reshape(*start.tile.shape[:2], *shape)
        for t, c in np.ndindex(guess.shape[:2]):
            image = tile.observed[t][steps.channels[c]]
            image = np.where(start.is_hot[t, c], np.nan, image).reshape(shape)
            limits, stabilizer = steps.limits[c].copy(), steps.stabilizers[c]
            if not is_clipped_at(image, limits[0], steps.sigmas_at_limits[c, 0]):
                limits[0] = -np.inf  # The pixels there may have counted no photons.
            center = start.centers[c]
            if self.psf.is_volume:
                filled, _ = stabilizer.inverse(guess[t, c].astype(float) + center)
                term = VolumeTerm(image, filled, limits, blurs[c], stabilizer)
                terms[t, c], guess[t, c] = term, term.first_guess
            else:
                terms[t, c] = DataTerm(image, limits, blurs[c], stabilizer, center)
        return blurs, terms, guess

    def _denoise(
        self, settings: Settings | None, tile: Array, spectra: Array, n_threads: int
    ) -> Array:
        """Run the patch method, with an iteration's settings or else with its own.

        An iterate has less noise than the denoiser is told, so none is subtracted from
        its contrast.
        """
        prior = self.prior or default_prior()
        contrasts = self._contrasts(tile) if settings else None
        denoiser = PatchDenoiser(prior, n_threads, settings or Settings())
        return denoiser.denoise(tile, spectra, contrasts)

    def _contrasts(self, tile: Array) -> Array:
        """Return the contrast of each channel of a tile, with its noise."""
        side = (self.prior or default_prior()).side
        squares = [[rms_contrast(x, side, 0, _N_PATCHES) ** 2 for x in f] for f in tile]
        return np.sqrt(np.mean(squares, axis=0)).clip(_MIN_CONTRAST)


def _remove_noise(
    tile: Measurement, frames: Planes, method: Method, n_threads: int
) -> Planes:
    """Denoise frames whose missing pixels are filled in.

    A wide hole's fill has no noise or detail, which would mislead a method. So the
    method sees the hole's surroundings mirrored there, and the fill is kept.
    """
    channels = tile.noise.channels
    filled = _select(frames, channels)
    holes = [list(map(wide_holes, frame)) for frame in _select(tile.observed, channels)]
    noisy = [list(map(mirror_into, *pair)) for pair in zip(filled, holes, strict=True)]
    denoised = denoise_with_binning(tile.noise, method, noisy, n_threads)
    for t, c in np.ndindex(len(frames), len(channels)):
        np.copyto(denoised[t][c], filled[t][c], where=holes[t][c])
    return _replace(frames, channels, denoised)


def _object_contrast(volume: Array) -> float:
    """Return a root mean square deviation that empty space doesn't dilute.

    Each voxel's weight is its own squared deviation. The result is at least the noise.
    """
    squares = np.square(volume - volume.mean(), dtype=float)
    return max(np.sqrt(np.sum(squares**2) / (squares.sum() or 1)), 1)


def _shared(start: Standardized, by_channel: ArrayLike) -> Array:
    """Give mixed channels their mean, so that their noise levels keep their ratio."""
    values = np.array(by_channel, np.float32)
    if np.count_nonzero(start.analysis) > len(values):
        values[:] = values.mean(axis=0)
    return values


def _select(frames: Planes, channels: Array) -> Planes:
    return [[frame[c] for c in channels] for frame in frames]


def _replace(frames: Planes, channels: Array, values: Planes) -> Planes:
    """Return the frames with new values in some of their channels."""
    changes = (dict(zip(channels, frame, strict=True)) for frame in values)
    return [
        [new.get(c, old) for c, old in enumerate(frame)]
        for frame, new in zip(frames, changes, strict=True)
    ]
