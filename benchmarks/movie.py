"""The time and the peak memory of gsm-restore on a long movie. It runs on Linux.

    python movie.py FRAMES {tif,fits} [OPTIONS OF THE COMMAND]

The movie pans over a photograph, in 16-bit frames of 512 x 512 with white noise.
"""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile
from astropy.io import fits
from sklearn.datasets import load_sample_image

from sklearn_gsm import read_frames

SIDE, SIGMA = 512, 200


def clean_frames(n_frames: int) -> Iterator[np.ndarray]:
    photo = 1000 + 16 * load_sample_image("china.jpg").mean(axis=2)
    scene = np.pad(photo, [(0, SIDE), (0, n_frames)], "symmetric")
    return (scene[:SIDE, t : t + SIDE] for t in range(n_frames))


def write_movie(path: Path, n_frames: int) -> None:
    """Write one frame at a time, since a child process inherits the peak memory."""
    rng, shape = np.random.default_rng(0), (n_frames, SIDE, SIDE)
    frames = (rng.normal(x, SIGMA).astype(np.int16) for x in clean_frames(n_frames))
    if path.suffix == ".tif":
        tifffile.imwrite(path, frames, shape=shape, dtype=np.int16)
        return
    header = fits.PrimaryHDU(np.broadcast_to(np.int16(0), shape)).header
    with fits.StreamingHDU(str(path), header) as stream:
        for frame in frames:
            stream.write(frame)


def main(n_frames: int, suffix: str, options: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, f"movie.{suffix}"), Path(folder, "out")
        write_movie(source, n_frames)
        start = time.perf_counter()
        command = sys.executable, "-m", "gsm_restore", source, "-o", output, *options
        subprocess.run(command, check=True)
        seconds = time.perf_counter() - start
        pairs = zip(
            read_frames(output / source.name), clean_frames(n_frames), strict=True
        )
        errors = [np.sqrt(np.mean((new - clean) ** 2)) / SIGMA for new, clean in pairs]
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
    print(f"{n_frames} frames: {seconds:.0f} s, and at most {peak / 1e6:.0f} MB")
    print(f"A frame's error over the noise: {min(errors):.3f} to {max(errors):.3f}")


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], sys.argv[3:])
