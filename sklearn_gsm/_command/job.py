"""The way of one file, from its frames through the estimator to its output."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from textwrap import shorten
from typing import NamedTuple

import numpy as np

from .. import __version__
from .._io.frames import Contents, Frame, map_series, series_indices
from .._restoration.deconvolver import GSMDeconvolver
from .._restoration.denoiser import GSMDenoiser
from .._restoration.image import ImageRestorer
from .._utils.parallel import progress
from .destinations import whole_or_not_at_all
from .template import Spool, Template

Model = GSMDenoiser | GSMDeconvolver

_MAX_NOISE_TEXT = 400  # A file may hold hundreds of images, each with its own noise.


class _Report(NamedTuple):
    """The noise of each of a file's images, and its number of repaired pixels."""

    noises: list[str]
    repairs: list[int]

    def __str__(self) -> str:
        noises = shorten(" | ".join(dict.fromkeys(self.noises)), _MAX_NOISE_TEXT)
        return f"{noises or 'no data'}; {sum(self.repairs)} pixels repaired"


class Job(NamedTuple):
    """What is to be done with each file: the estimator, ``--dtype`` and ``--fill``."""

    model: Model
    dtype: str
    fill: bool

    def restore_file(self, source: Path, target: Path) -> str:
        """Write a file's output, and return what to print about it."""
        folder = next(filter(Path.is_dir, target.parents))
        restorer = self.model._make_restorer(1)._replace(verbose=True)
        is_volume = restorer.solver.psf.is_volume
        template = Template(source, self.dtype, self.fill, folder, is_volume)
        report = _Report([], [])
        with whole_or_not_at_all(target) as path:
            restored = self._restore(restorer, template.frames, report, folder)
            n_missing = _count_missing(template.frames)
            n_left = _count_missing(restored) if self.fill else n_missing
            line = f"{report}, {n_missing - n_left} filled"
            if n_left:
                line += f", {n_left} left without data"
            if template.write(restored, self._record(line), path):
                line += "; written as float32, since rounding would lose much"
        return line

    def _restore(
        self,
        whole: ImageRestorer,
        frames: Sequence[Frame],
        report: _Report,
        folder: Path,
    ) -> Sequence[Frame]:
        """Return the frames as floats. A picture without any data stays as it is.

        A volume's slice is no picture of its own, and is filled in from the others.
        """
        results: Spool[Frame] = Spool([], folder)
        indices, places = [], []  # Of a frame with data, only its place is kept here.
        for index, frame in enumerate(map(Frame.with_nan, frames)):
            if _is_empty(frame) and not whole.solver.psf.is_volume:
                results[index] = frame
            else:
                indices.append(index)
                places.append(frame._replace(values=np.empty(0)))
        has_others = len({frame.series for frame in frames}) > 1
        for image in series_indices(places):
            sections = whole.sections([places[i] for i in image])
            of_image = report._replace(noises=[])
            bar = progress(sections, len(sections) > 1, unit="section", leave=False)
            for members, restorer in bar:
                wanted = [indices[image[i]] for i in members]
                restore = partial(self._restore_section, restorer, has_others, of_image)
                restored = map_series(restore, [frames[i].with_nan() for i in wanted])
                for index in wanted:
                    results[index] = restored.pop(0)
            if of_image.noises:
                report.noises.append(_typical(of_image.noises))
        return results

    def _restore_section(
        self,
        restorer: ImageRestorer,
        has_others: bool,
        report: _Report,
        frames: list[Frame],
    ) -> list[Frame]:
        """Restore a section of one of a file's images, as ``transform`` does.

        An image without noise beside others holds labels or a mask, so it is copied
        whatever the options are.
        """
        frames = restorer.read(Contents.from_frames(frames), "It")
        if all(map(_is_empty, frames)):
            return frames
        given = restorer.noise
        noise = given or restorer.estimate_noise(frames, "It")
        if has_others:
            found = restorer.estimate_noise(frames, "It") if given else noise
            if not (found.by_frame or found.variance.any()):
                report.noises.append("no noise, so copied")
                return frames
        restored = restorer._replace(noise=noise).restore(frames, "It")
        report.noises.append(f"{noise}, as given" if given else str(noise))
        report.repairs.append(restorer.count_hot_pixels(frames, "It", noise))
        return restored

    def _record(self, line: str) -> str:
        """Return the words, in ASCII, that tell an output from raw data."""
        if isinstance(self.model, GSMDeconvolver):
            work = f"deblurred with the PSF {Path(str(self.model.psf)).name}"
        else:
            work = f"denoised by the {self.model.method} method"
        text = f"gsm-restore (sklearn_gsm {__version__}): {work}; noise: {line}"
        return text.encode("unicode_escape").decode()


def _typical(noises: list[str]) -> str:
    """Describe the noise of an image by that of its middle section."""
    middle = noises[len(noises) // 2]
    return middle if len(set(noises)) == 1 else f"{middle}, in the middle frames"


def _is_empty(frame: Frame) -> bool:
    return bool(np.isnan(frame.channels).all())


def _count_missing(frames: Sequence[Frame]) -> int:
    """Return the number of pixels that lack data in any channel."""
    return sum(np.isnan(x.with_nan().channels).any(axis=0).sum() for x in frames)
