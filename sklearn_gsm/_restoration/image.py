"""From frames to the tiles of channels that ``inverse/solver.py`` restores, and back.

Alpha passes through. A grey image that is stored as equal channels counts as one
channel, because they all hold the same noise. NaN marks a missing pixel throughout.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import chain, combinations, compress, groupby, pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from .._io.frames import Contents, Frame, gather_planes
from .._io.images import check_size, float_type, read_all_frames
from .._utils.parallel import map_threads
from .._utils.types import Array, ImageLike, Shape
from .channels import JointChannels, are_joint
from .inverse.fill import SmoothFill, fill_smoothly
from .inverse.solver import Measurement, Solver
from .inverse.tolerance import tolerance_for
from .noise.estimate import estimate_noise, mean_variances
from .noise.hot_pixels import repair_channels
from .noise.model import NoiseModel
from .noise.sample import SIDE, channel_extremes
from .noise.wild import drop_wild, replace_wild
from .standardization import Planes, Standardization
from .tiles import Tile, cut_into_tiles

# A longer sequence is restored in sections, which bounds the memory in use. This is a
# few times as many frames as are denoised together, or give an estimate of the noise.
_SECTION_FRAMES = 24


class ImageRestorer(NamedTuple):
    """Restores sequences of frames. A single image is a sequence of one.

    Attributes
    ----------
    solver : Solver
        Restores a tile.
    noise : NoiseModel or None
        The noise. If None, each sequence's is estimated.
    n_threads : int
        The number of threads that share a sequence.
    joint : bool or "auto"
        Whether the channels borrow from each other.
    verbose : bool
        Whether a volume's blocks get a progress bar.
    """

    solver: Solver
    noise: NoiseModel | None
    n_threads: int = 1
    joint: JointChannels = "auto"
    verbose: bool = False

    def read(self, image: ImageLike | Contents, name: str) -> list[Frame]:
        """Return an image's frames. Error messages call it ``name``."""
        return read_all_frames(image, name)

    def restore(self, frames: Sequence[Frame], name: str) -> list[Frame]:
        """Return the frames as floats."""
        restored = list(frames)
        for indices, restorer in self.sections(frames):
            results = restorer._restore_section([frames[i] for i in indices], name)
            for index, frame in zip(indices, results, strict=True):
                restored[index] = frame
        return restored

    def sections(self, frames: Sequence[Frame]) -> list[tuple[list[int], Self]]:
        """Divide a sequence in time. The values of its frames aren't read.

        Return the indices of each section, and a restorer with its part of the noise.
        The sections depend only on the sequence's length, and are restored separately.
        So a movie has the same result whether it is in memory, in chunks or in a file.
        """
        channels = [frame.channel for frame in frames]
        by_time = np.argsort(channels, kind="stable").reshape(len(set(channels)), -1).T
        n = len(by_time)
        return [
            (sorted(by_time[times].ravel().tolist()), self.at(times, n))
            for times in np.array_split(np.arange(n), -(-n // _SECTION_FRAMES))
        ]

    def at(self, times: Iterable[int], n_times: int) -> Self:
        """Return the restorer of some of a sequence's times."""
        if not (self.noise and self.noise.by_frame):
            return self
        models = self.noise.by_frame
        part = [models[t] for t in times] if len(models) == n_times else None
        fields: dict[str, Any] = vars(self.noise) | {"by_frame": part}
        return self._replace(noise=NoiseModel(**fields))

    def _restore_section(self, frames: Sequence[Frame], name: str) -> list[Frame]:
        if frames[0].mosaic > 1 and self.solver.psf.reach:
            raise ValueError(f"{name} is a mosaic of colours. Demosaic it first.")
        inputs = gather_planes(frames)
        n_channels = len(inputs[0])
        self.solver.psf.check_image(inputs[0][0].shape, n_channels, name)
        noise = self.noise or self.estimate_noise(frames, name)
        if noise.n_channels not in (1, n_channels):
            raise ValueError(
                f"The noise is given for {noise.n_channels} channels, but {name} has "
                f"{n_channels}."
            )
        planes, is_kept = self._prepare(frames, name, noise)
        restored = as_floats(frames)
        outputs, n_copies = gather_planes(restored), n_channels // len(planes[0])
        # The tiles' changes are blended, so that a pixel that none changes stays exact.
        for t, tile, result in self._solve_runs(planes, noise, self._joint(frames)):
            for c, plane in enumerate(outputs[t]):
                old, new = inputs[t][c][tile.pixels], result[c // n_copies]
                is_missing = np.isnan(old)
                change = np.subtract(new, np.where(is_missing, 0, old), dtype=float)
                change[is_kept[t][tile.pixels] & ~is_missing] = 0
                plane[tile.pixels] += tile.weights * change
        return restored

    def count_hot_pixels(
        self, frames: Sequence[Frame], name: str, noise: NoiseModel
    ) -> int:
        """Return the number of pixels that ``restore`` repairs in any channel."""
        is_blurred = self.solver.psf.reach > 0 and self.solver.psf.spreads_points
        if not (noise.hot_pixels or is_blurred):
            return 0
        planes, _ = self._prepare(frames, name, noise)
        extremes, n_hot = channel_extremes(planes), 0
        for frame, model in zip(planes, _by_frame(noise, planes), strict=True):
            steps = Standardization.for_noise(model, extremes)
            pairs = zip(steps.channels, steps.stabilizers, strict=True)
            stable = [
                s.forward(fill_smoothly(frame[c]).astype(float)) for c, s in pairs
            ]
            n_hot += int(
                repair_channels(np.array(stable), is_blurred).any(axis=0).sum()
            )
        return n_hot

    def estimate_noise(self, frames: Sequence[Frame], name: str) -> NoiseModel:
        """Return the model that ``restore`` estimates for a section of these frames."""
        planes, _ = self._prepare(frames, name, None)
        is_blurred = self.solver.psf.reach > 0
        return estimate_noise(planes, name, self._joint(frames), is_blurred)

    def estimate_sigma(self, frames: Sequence[Frame], name: str) -> float:
        """Return the root mean square of the noise over all frames and channels."""
        planes, _ = self._prepare(frames, name, None)
        models = _by_frame(self.estimate_noise(frames, name), planes)
        return float(np.sqrt(np.mean(list(map(mean_variances, models, planes)))))

    def _joint(self, frames: Sequence[Frame]) -> JointChannels:
        """Settle "auto" for channels that a file declares as such."""
        is_declared = any(frame.channel or frame.has_bands for frame in frames)
        return False if is_declared and self.joint == "auto" else self.joint

    def _solve_runs(
        self, planes: Planes, noise: NoiseModel, joint: JointChannels
    ) -> Iterator[tuple[int, Tile, list[Array]]]:
        """Yield the number of a frame, a tile of it, and its restored channels.

        Each run of frames that have one model of the noise is restored on its own.
        """
        models = _by_frame(noise, planes)
        for model, members in groupby(range(len(planes)), models.__getitem__):
            times = list(members)
            run = [planes[t] for t in times]
            # A frame that repeats the last one has the same noise, so it adds nothing.
            is_new = [True, *(not all(map(_are_equal, *p)) for p in pairwise(run))]
            distinct, sources = list(compress(run, is_new)), np.cumsum(is_new) - 1
            for tile, result in self._solve_tiles(distinct, model, joint):
                for t, source in zip(times, sources, strict=True):
                    yield t, tile, result[source]

    def _solve_tiles(
        self, planes: Planes, noise: NoiseModel, joint: JointChannels
    ) -> Iterator[tuple[Tile, Planes]]:
        """Yield each tile, and its restored channels."""
        extremes, reach = channel_extremes(planes), self.solver.psf.reach
        steps = tolerance = Standardization.for_noise(noise, extremes)
        if reach or any(np.isnan(x.min()) for x in chain.from_iterable(planes)):
            tolerance = tolerance_for(noise, planes, extremes)
            tolerance = tolerance._replace(is_blurred=self.solver.psf.spreads_points)
        channels = np.arange(len(extremes))
        is_common = bool(np.count_nonzero(noise.mixing) > noise.n_channels)
        is_joint = are_joint(
            joint, noise.variance[channels % noise.n_channels], is_common
        )
        fills = [list(map(SmoothFill, frame)) for frame in planes]
        tiles = self._tiles(planes[0][0].shape)
        n_threads = max(self.n_threads // len(tiles), 1)

        def solve(tile: Tile) -> Planes:
            observed = [[plane[tile.pixels] for plane in frame] for frame in planes]
            filled = [[fill[tile.pixels] for fill in frame] for frame in fills]
            for group in np.split(channels, 1 if is_joint else len(channels)):
                noises = steps.of_channels(group), tolerance.of_channels(group)
                measurement = Measurement(observed, filled, *noises)
                filled = self.solver.solve(measurement, n_threads)
            return filled

        return zip(tiles, map_threads(solve, tiles, self.n_threads), strict=True)

    def _tiles(self, shape: Shape) -> list[Tile]:
        """Return the tiles of a frame. A block of a volume isn't divided again."""
        if self.solver.psf.is_volume:
            return [Tile(tuple(slice(0, n) for n in shape), list(map(np.ones, shape)))]
        return cut_into_tiles(shape, self.solver.psf.reach)

    def _prepare(
        self, frames: Sequence[Frame], name: str, noise: NoiseModel | None
    ) -> tuple[Planes, list[Array]]:
        """Return the distinct channels without wild pixels, and the pixels to keep.

        Each frame has one mask of the pixels that are to be returned unchanged.
        ``noise`` is None if the channels serve to estimate it.
        """
        shape, psf = frames[0].values.shape[:2], self.solver.psf
        if noise is None:
            check_size(shape, SIDE, name, "without a sigma, it needs")
        check_size(shape, 1, name, "denoising needs")
        planes = gather_planes(frames)
        is_alike = noise is None or not np.ptp(noise.variance, axis=0).any()
        may_be_grey = is_alike and psf.is_common
        if may_be_grey and all(map(_are_copies, planes)):
            planes = [[reduce(np.fmax, frame)] for frame in planes]
        keeps_lone = noise is not None and noise.hot_pixels
        tamed = [
            drop_wild(frame) if psf.reach else replace_wild(frame, keeps_lone)
            for frame in planes
        ]
        return [frame for frame, _ in tamed], [is_kept for _, is_kept in tamed]


def read_sequence(
    restorer: ImageRestorer, images: Sequence[ImageLike], names: Sequence[str]
) -> list[list[Frame]]:
    """Return the frames of each image, after checking that all have the same shape."""
    by_image = list(map(restorer.read, images, names))
    first = by_image[0][0]
    for frames, name in zip(by_image, names, strict=True):
        if len({(frame.values.shape, frame.alpha) for frame in frames}) > 1:
            raise ValueError(
                f"{name} has frames of different shapes, which can't form one array. "
                "sklearn_gsm.read_frames(path) gives them as a list of images."
            )
        if frames[0].channels.shape != first.channels.shape:
            raise ValueError(
                f"The images of a stack must have one shape, but {name} has "
                f"{frames[0].values.shape} and {names[0]} has {first.values.shape}."
            )
    return by_image


def as_floats(frames: Sequence[Frame]) -> list[Frame]:
    """Return copies to add the changes to. Missing pixels are 0, or filled in alpha."""
    copies = []
    for frame in frames:
        values = frame.values.astype(float_type(frame.values.dtype))
        if frame.alpha is not None:
            values[..., frame.alpha] = fill_smoothly(values[..., frame.alpha])
        values[np.isnan(values)] = 0
        copies.append(frame._replace(values=values))
    return copies


def _by_frame(noise: NoiseModel, planes: Planes) -> list[NoiseModel]:
    """Return the noise of each frame."""
    models = noise.by_frame or []
    return models if len(models) == len(planes) else [noise] * len(planes)


def _are_copies(channels: list[Array]) -> bool:
    """Tell whether channels agree wherever they are observed, and overlap somewhere."""
    return all(
        not np.any((first < second) | (first > second)) and np.any(first == second)
        for first, second in combinations(channels, 2)
    )


def _are_equal(first: Array, second: Array) -> bool:
    return bool(np.all((first == second) | (np.isnan(first) & np.isnan(second))))
