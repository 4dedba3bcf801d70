"""From the slices of volumes to the blocks that are restored one at a time, and back.

A block's slices are laid one below the other, as a tall image. All that ``image.py``
does to an image then applies to it, and only the solver takes it apart again. The
blocks depend only on the volume's shape, and share one estimate of the noise. So a
volume has the same result whether it is in memory, in chunks or in a file.
"""

from collections.abc import Sequence
from math import ceil, prod
from typing import Self

import numpy as np

from .._io.files import open_image
from .._io.frames import Contents, Frame, float_type, gather_planes
from .._io.images import check_size, read_all_frames
from .._utils.blas import one_blas_thread
from .._utils.lazy import Lazy, shared
from .._utils.parallel import progress
from .._utils.types import Array, ImageLike
from .image import ImageRestorer, as_floats
from .noise.model import NoiseModel
from .noise.sample import SIDE
from .tiles import Tile, cut_into_blocks

_SAMPLED_VOXELS = 2**21  # Slices with about so many voxels in all show the noise well.


class VolumeRestorer(ImageRestorer):
    """Restores frames that are slices. Each time point of a file is one volume."""

    def read(self, image: ImageLike | Contents, name: str) -> list[Frame]:
        """Return an image's frames. A slice without data is filled in like any gap."""
        with open_image(image, name) as contents:
            frames = [frame.with_nan() for frame in contents.frames]
        _check_slice(contents.shape, name)
        return frames

    def sections(self, frames: Sequence[Frame]) -> list[tuple[list[int], Self]]:
        """Return the indices of each time point's frames, with this restorer."""
        times = np.array([frame.time for frame in frames])
        return [(np.flatnonzero(times == t).tolist(), self) for t in np.unique(times)]

    def estimate_noise(self, frames: Sequence[Frame], name: str) -> NoiseModel:
        """Return the model that all the slices share."""
        return self._of_images().estimate_noise(_sample(frames, name), name)

    def estimate_sigma(self, frames: Sequence[Frame], name: str) -> float:
        """Return the root mean square of the noise over all slices and channels."""
        return self._of_images().estimate_sigma(_sample(frames, name), name)

    def count_hot_pixels(
        self, frames: Sequence[Frame], name: str, noise: NoiseModel
    ) -> int:
        """Return the number of voxels that ``restore`` repairs, slice by slice."""
        count = self._of_images().count_hot_pixels
        slices = (np.array([planes]) for planes in gather_planes(frames))
        return sum(count(_tall(x, name), name, noise) for x in slices)

    def restore_lazily(self, X: Lazy) -> Lazy:
        """Return a lazy result for a Dask array, with one task for each block."""
        import dask.array as da
        from dask import delayed

        name, dtype = "The volume", float_type(X.dtype)
        _check_slice(X.shape[1:], name)
        volume = da.moveaxis(X, 3, 1) if X.ndim == 4 else X[:, None]
        blocks = self._blocks(len(X), volume.shape[1:], name)
        sample = volume[_sampled_slices(len(X), X.shape[1:3])]
        noise = shared(self.noise) if self.noise else delayed(_noise_of)(shared(self), sample, name)
        chunks = volume[_place(blocks[0])].shape
        restored = da.where(da.isnan(volume), 0, volume).astype(dtype).rechunk(chunks)
        for block in blocks:
            part = volume[_place(block)]
            change = delayed(_change)(shared(self), part, shared(block), noise, name)
            restored[_place(block)] += da.from_delayed(change, part.shape, dtype)
        return da.moveaxis(restored, 1, 3) if X.ndim == 4 else restored[:, 0]

    def _restore_section(self, frames: Sequence[Frame], name: str) -> list[Frame]:
        if frames[0].mosaic > 1:
            raise ValueError(f"{name} is a mosaic of colours. Demosaic it first.")
        inputs = gather_planes(frames)
        blocks = self._blocks(len(inputs), (len(inputs[0]), *inputs[0][0].shape), name)
        noise = self.noise or self.estimate_noise(frames, name)
        restored = as_floats(frames)
        outputs = gather_planes(restored)
        for block in progress(blocks, self.verbose, unit="block", leave=False):
            slices, pixels = block.pixels[0], block.pixels[1:]
            part = np.array([[x[pixels] for x in planes] for planes in inputs[slices]])
            changes = _change(self, part, block, noise, name)
            for z, c in np.ndindex(changes.shape[:2]):
                outputs[slices.start + z][c][pixels] += changes[z, c]
        return restored

    def _blocks(self, depth: int, shape: tuple[int, ...], name: str) -> list[Tile]:
        """Check a volume whose slices have shape (n_channels, height, width)."""
        if depth < 2:
            raise ValueError(
                f"{name} has one slice for each time point and channel, but the PSF is "
                "a volume's. If its frames are slices, its header must call them Z."
            )
        self.solver.psf.check_image(shape[1:], shape[0], name)
        return cut_into_blocks((depth, *shape[1:]))

    def _of_images(self, depth: int = 1) -> ImageRestorer:
        """Return the restorer of a tall image. Dyes are joint only on request."""
        solver = self.solver._replace(depth=depth)
        return ImageRestorer(solver, self.noise, self.n_threads, self.joint is True)


def _change(
    restorer: VolumeRestorer, part: Array, block: Tile, noise: NoiseModel, name: str
) -> Array:
    """Return the weighted change to a block, as (depth, n_channels, height, width)."""
    frames = _tall(part, name)
    with one_blas_thread():
        of_images = restorer._of_images(len(part))._replace(noise=noise)
        [restored] = of_images.restore(frames, name)
    old = frames[0].values
    change = restored.values - np.where(np.isnan(old), 0, old)
    change = np.moveaxis(change.reshape(len(part), *part.shape[2:], -1), 3, 1)
    return change * block.weights[:, None].astype(change.dtype)


def _tall(slices: Array, name: str) -> list[Frame]:
    """Lay out slices of shape (depth, n_channels, height, width) as one frame.

    A channel without any data becomes zero, since nothing can fill it in.
    """
    slices = Frame(slices).with_nan().values
    if slices.dtype.kind == "f":
        slices = np.where(np.isnan(slices).all(axis=(0, 2, 3), keepdims=True), 0, slices)
    values = np.concatenate(np.moveaxis(slices, 1, 3))
    return read_all_frames(Contents.from_frames([Frame(values)]), name)


def _sampled_slices(depth: int, shape: tuple[int, ...]) -> slice:
    """Return the evenly spaced slices from which the noise is estimated."""
    step = min(ceil(depth * prod(shape) / _SAMPLED_VOXELS), depth)
    return slice(step // 2, None, step)


def _sample(frames: Sequence[Frame], name: str) -> list[Frame]:
    planes = gather_planes(frames)
    shape = planes[0][0].shape
    check_size(shape, SIDE, name, "without a sigma, it needs")
    return _tall(np.array(planes[_sampled_slices(len(planes), shape)]), name)


def _noise_of(restorer: VolumeRestorer, sample: Array, name: str) -> NoiseModel:
    with one_blas_thread():
        return restorer._of_images().estimate_noise(_tall(sample, name), name)


def _place(block: Tile) -> tuple[slice, ...]:
    """Return a block's index in an array whose second axis is the channels."""
    return block.pixels[0], slice(None), *block.pixels[1:]


def _check_slice(shape: tuple[int, ...], name: str) -> None:
    """Refuse a slice that isn't a picture, or is more likely a volume itself."""
    if len(shape) not in (2, 3) or shape[2:] >= (max(min(shape[:2]), 5),):
        raise ValueError(
            f"{name} has a slice of shape {shape}, not (height, width[, channels]). "
            "With volume=True, pass one volume as it is, not in a list, and with any "
            "channels along its last axis."
        )
