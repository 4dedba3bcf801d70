"""From the slices of volumes to the blocks that are restored one at a time, and back.

A block's slices are laid one below the other, as a tall image. All that ``image.py``
does to an image then applies to it, and only the solver takes it apart again. The
blocks depend only on the volume's shape, and share one estimate of the noise. So a
volume has the same result whether it is in memory, in chunks or in a file.

Arrays of slices have the shape (depth, height, width, n_channels).
"""

from collections.abc import Sequence
from math import ceil, prod
from typing import Self

import numpy as np

from .._io.files import open_image
from .._io.frames import Contents, Frame, ends_with_channels, float_type, gather_planes
from .._io.images import check_size, read_all_frames
from .._utils.blas import one_blas_thread
from .._utils.lazy import Lazy, shared
from .._utils.parallel import progress
from .._utils.types import Array, ImageLike
from .image import ImageRestorer, as_floats
from .noise.model import NoiseModel
from .noise.sample import SIDE
from .standardization import Planes
from .tiles import Tile, cut_into_blocks

_SAMPLED_VOXELS = 2**21  # Slices with about so many voxels in all show the noise well.


class VolumeRestorer(ImageRestorer):
    """Restores frames that are slices. Each time point of a file is one volume."""

    def read(self, image: ImageLike | Contents, name: str) -> list[Frame]:
        """Return an image's frames. They may lack data, and an array has no alpha."""
        if isinstance(image, np.ndarray):
            image = Contents.from_frames([Frame(image)])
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
        return self._noise_of(_sample(frames, name), name)

    def estimate_sigma(self, frames: Sequence[Frame], name: str) -> float:
        """Return the root mean square of the noise over all slices and channels."""
        sample = _tall(_sample(frames, name), name)
        return self._of_images().estimate_sigma(sample, name)

    def count_hot_pixels(
        self, frames: Sequence[Frame], name: str, noise: NoiseModel
    ) -> int:
        """Return the number of voxels that ``restore`` repairs, slice by slice."""
        count = self._of_images().count_hot_pixels
        slices = (_stacked([planes]) for planes in gather_planes(frames))
        return sum(count(_tall(x, name), name, noise) for x in slices)

    def restore_lazily(self, X: Lazy) -> Lazy:
        """Return a lazy result for a Dask array, with one task for each block.

        The blocks are set side by side, as the chunks of a larger array that has their
        overlaps twice. Once they are restored, the two copies of each are summed.
        """
        from dask import delayed

        name = "The volume"
        _check_slice(X.shape[1:], name)
        volume = X if X.ndim == 4 else X[..., None]
        volume = volume.map_blocks(_with_nan, meta=_with_nan(volume._meta))
        blocks = self._blocks(volume.shape, name)
        if self.noise:
            noise = shared(self.noise)
        else:
            sample = volume[_sampled_slices(volume.shape, name)]
            noise = delayed(self._noise_of)(sample, name)
        spans = [_spans(blocks, axis) for axis in range(3)]
        parts = volume
        for axis, along in enumerate(spans):
            parts = np.take(parts, np.concatenate(along), axis)
        parts = parts.rechunk((*(tuple(map(len, along)) for along in spans), -1))
        by_index = dict(zip(np.ndindex(parts.numblocks), blocks, strict=True))

        def change(part: Array, noise: NoiseModel, block_id: tuple[int, ...]) -> Array:
            return self._change(part, by_index[block_id], noise, name)

        changes = parts.map_blocks(change, noise, meta=volume._meta)
        for axis, along in enumerate(spans):
            changes = _add_overlaps(changes, np.concatenate(along), axis)
        restored = np.nan_to_num(volume.rechunk(changes.chunks)) + changes
        return restored if X.ndim == 4 else restored[..., 0]

    def _restore_section(self, frames: Sequence[Frame], name: str) -> list[Frame]:
        if frames[0].mosaic > 1:
            raise ValueError(f"{name} is a mosaic of colours. Demosaic it first.")
        inputs = gather_planes(frames)
        blocks = self._blocks((len(inputs), *inputs[0][0].shape, len(inputs[0])), name)
        noise = self.noise or self.estimate_noise(frames, name)
        restored = as_floats(frames)
        outputs = gather_planes(restored)
        for block in progress(blocks, self.verbose, unit="block", leave=False):
            slices, pixels = block.pixels[0], block.pixels[1:]
            part = _stacked([[x[pixels] for x in planes] for planes in inputs[slices]])
            changes = self._change(part, block, noise, name)
            for z, c in np.ndindex(len(part), part.shape[3]):
                outputs[slices.start + z][c][pixels] += changes[z, ..., c]
        return restored

    def _blocks(self, shape: tuple[int, ...], name: str) -> list[Tile]:
        """Check a volume's shape, and return its blocks."""
        if shape[0] < 2:
            raise ValueError(
                f"{name} has one slice for each time point and channel, but the PSF is "
                "a volume's. If its frames are slices, its header must call them Z."
            )
        self.solver.psf.check_image(shape[1:3], shape[3], name)
        return cut_into_blocks(shape[:3])

    def _change(self, part: Array, block: Tile, noise: NoiseModel, name: str) -> Array:
        """Return the weighted change to a block. A missing voxel changes from 0.

        A channel without any data in the block can't be filled in, and stays NaN.
        """
        [old] = _tall(part, name)
        restorer = self._of_images(len(part))._replace(noise=noise)
        with one_blas_thread():
            [new] = restorer.restore([old], name)
        change = (new.values - np.nan_to_num(old.values)).reshape(part.shape)
        change[..., np.isnan(part).all(axis=(0, 1, 2))] = np.nan
        return change * block.weights[..., None].astype(change.dtype)

    def _noise_of(self, sample: Array, name: str) -> NoiseModel:
        with one_blas_thread():
            return self._of_images().estimate_noise(_tall(sample, name), name)

    def _of_images(self, depth: int = 1) -> ImageRestorer:
        """Return the restorer of a tall image.

        A volume's channels are restored separately, unless ``joint_channels`` is True.
        """
        solver = self.solver._replace(depth=depth)
        return ImageRestorer(solver, self.noise, self.n_threads, self.joint is True)


def _stacked(slices: Planes) -> Array:
    return np.moveaxis(np.array(slices), 1, 3)


def _with_nan(slices: Array) -> Array:
    """Return floats, with NaN at any masked voxels."""
    return np.ma.filled(slices.astype(float_type(slices.dtype)), np.nan)


def _tall(slices: Array, name: str) -> list[Frame]:
    """Lay out slices as one checked frame, with zeros for any channel without data."""
    values = slices.reshape(-1, *slices.shape[2:])
    values = np.where(np.isnan(values).all(axis=(0, 1)), False, values)
    return read_all_frames(Contents.from_frames([Frame(values)]), name)


def _sampled_slices(shape: tuple[int, ...], name: str) -> slice:
    """Return the evenly spaced slices from which a volume's noise is estimated."""
    check_size(shape[1:3], SIDE, name, "without a sigma, it needs")
    step = min(ceil(prod(shape[:3]) / _SAMPLED_VOXELS), shape[0])
    return slice(step // 2, None, step)


def _sample(frames: Sequence[Frame], name: str) -> Array:
    planes = gather_planes(frames)
    return _stacked(
        planes[_sampled_slices((len(planes), *frames[0].values.shape), name)]
    )


def _spans(blocks: list[Tile], axis: int) -> list[range]:
    """Return the distinct ranges that the blocks cover along an axis, in order."""
    slices = (block.pixels[axis] for block in blocks)
    return list(dict.fromkeys(range(x.start, x.stop) for x in slices))


def _add_overlaps(parts: Lazy, places: Array, axis: int) -> Lazy:
    """Sum the one or two entries along a Dask array's axis that have each place."""
    _, first, counts = np.unique(places, return_index=True, return_counts=True)
    last = np.argsort(places, kind="stable")[np.cumsum(counts) - 1]
    parts = np.moveaxis(parts, axis, -1)
    return np.moveaxis(parts[..., first] + parts[..., last] * (counts > 1), -1, axis)


def _check_slice(shape: tuple[int, ...], name: str) -> None:
    """Refuse a slice that isn't a picture, or is more likely a volume itself."""
    if not (len(shape) == 2 or (len(shape) == 3 and ends_with_channels(shape))):
        raise ValueError(
            f"{name} has a slice of shape {shape}, not (height, width[, channels]). "
            "With volume=True, pass one volume as it is, not in a list, and with any "
            "channels along its last axis."
        )
