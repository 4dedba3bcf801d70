"""The way of one file, from its frames through the estimator to its output."""

from functools import partial
from pathlib import Path
from textwrap import shorten
from typing import NamedTuple

import numpy as np

from .. import __version__
from .._io.frames import Contents, Frame, map_series
from .._io.images import read_all_frames
from .._restoration.deconvolver import GSMDeconvolver
from .._restoration.denoiser import GSMDenoiser
from .destinations import whole_or_not_at_all
from .template import Template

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
        template, report = Template(source, self.dtype, self.fill), _Report([], [])
        with whole_or_not_at_all(target) as path:
            restored = self._restore(template.frames, report)
            n_missing = _count_missing(template.frames)
            n_left = _count_missing(restored) if self.fill else n_missing
            line = f"{report}, {n_missing - n_left} filled"
            if n_left:
                line += f", {n_left} left without data"
            if template.write(restored, self._record(line), path):
                line += "; written as float32, since rounding would lose much"
        return line

    def _restore(self, frames: list[Frame], report: _Report) -> list[Frame]:
        """Return the frames as floats. One without any data stays as it is."""
        results = [frame.with_nan() for frame in frames]
        has_data = [i for i, x in enumerate(results) if not np.isnan(x.channels).all()]
        has_others = len({frame.series for frame in frames}) > 1
        restore = partial(self._restore_image, has_others=has_others, report=report)
        restored = map_series(restore, [results[i] for i in has_data])
        for index, frame in zip(has_data, restored, strict=True):
            results[index] = frame
        return results

    def _restore_image(
        self, frames: list[Frame], has_others: bool, report: _Report
    ) -> list[Frame]:
        """Restore one of a file's images, as ``transform`` does.

        An image without noise beside others holds labels or a mask, so it is copied
        whatever the options are.
        """
        frames = read_all_frames(Contents.from_frames(frames), "It")
        restorer = self.model._make_restorer(1)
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


def _count_missing(frames: list[Frame]) -> int:
    """Return the number of pixels that lack data in any channel."""
    return sum(np.isnan(x.with_nan().channels).any(axis=0).sum() for x in frames)
