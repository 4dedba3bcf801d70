"""The way of one file, from its frames through the estimator to its output."""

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


class Job(NamedTuple):
    """What is to be done with each file: the estimator, ``--dtype`` and ``--fill``."""

    model: Model
    dtype: str
    fill: bool

    def restore_file(self, source: Path, target: Path) -> str:
        """Write a file's output, and return what to print about it."""
        template = Template(source, self.dtype, self.fill)
        with whole_or_not_at_all(target) as partial:
            restored, noise, n_repaired = self._restore(template.frames)
            n_missing = _count_missing(template.frames)
            n_left = _count_missing(restored) if self.fill else n_missing
            line = f"{noise}; {n_repaired} pixels repaired, {n_missing - n_left} filled"
            if n_left:
                line += f", {n_left} left without data"
            if template.write(restored, self._record(line), partial):
                line += "; written as float32, since rounding would lose much"
        return line

    def _restore(self, frames: list[Frame]) -> tuple[list[Frame], str, int]:
        """Return the frames as floats, their noise, and the number of repaired pixels.

        A frame without any data stays as it is. So does an image without noise beside
        others, whatever the options, since it holds labels or a mask.
        """
        restorer, noises, counts = self.model._make_restorer(1), [], []
        has_several = len({frame.series for frame in frames}) > 1

        def restore(image: list[Frame]) -> list[Frame]:
            if image[0].mosaic > 1 and isinstance(self.model, GSMDeconvolver):
                raise ValueError("It is a mosaic of colours. Demosaic it before --psf.")
            image = read_all_frames(Contents.from_frames(image), "It")
            noise = restorer.noise
            if noise is None or has_several:
                found = restorer.estimate_noise(image, "It")
                if has_several and not found.variance.any():
                    noises.append("no noise, so copied")
                    return image
                noise = noise or found
            noises.append(f"{noise}, as given" if restorer.noise else str(noise))
            given = restorer._replace(noise=noise)
            counts.append(given.count_hot_pixels(image, "It"))
            return given.restore(image, "It")

        results = [frame.with_nan() for frame in frames]
        has_data = [i for i, x in enumerate(results) if not np.isnan(x.channels).all()]
        restored = map_series(restore, [results[i] for i in has_data])
        for index, frame in zip(has_data, restored, strict=True):
            results[index] = frame
        text = " | ".join(dict.fromkeys(noises)) or "no data"
        return results, shorten(text, _MAX_NOISE_TEXT), sum(counts)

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
