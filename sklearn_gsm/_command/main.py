"""The command's arguments, its loop over the files, and what it prints."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from .._restoration.deconvolver import GSMDeconvolver
from .._restoration.denoiser import GSMDenoiser
from .._restoration.noise.model import NoiseModel
from .destinations import plan_outputs, prepare_folders
from .job import Job, Model

_TYPES = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64")
_INTERRUPTED = 130  # By the shells' convention, this is the status after Ctrl-C.
_MAX_IGNORED_SHOWN = 3  # A few names show what kind of file was passed over.


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    try:
        return _run(arguments)
    except KeyboardInterrupt:
        print("Interrupted. Run the same command to go on.", file=sys.stderr)
        return _INTERRUPTED


def _run(arguments: Sequence[str] | None) -> int:
    parser = _make_parser()
    options = parser.parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file's name may have characters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        model = _make_model(options)
        model.fit(options.inputs)  # This only checks the parameters.
        protected = [options.psf] if options.psf else []
        pairs, ignored = plan_outputs(
            options.inputs, options.output, options.overwrite, protected
        )
        if ignored:
            names = ", ".join(map(str, ignored[:_MAX_IGNORED_SHOWN]))
            more = len(ignored) - _MAX_IGNORED_SHOWN
            print(f"Not named as images: {names}" + f" and {more} more" * (more > 0))
        if not pairs:
            raise ValueError("The input folders hold no image files.")
        prepare_folders(options.output, [target for _, target in pairs])
    except (ImportError, OSError, ValueError) as error:
        parser.error(str(error))
    job = Job(model, options.dtype, options.fill)
    failed = _restore_all(job, pairs, options.overwrite)
    if failed:
        heading = f"{len(failed)} of {len(pairs)} files failed:"
        print(heading, *failed, sep="\n  ", file=sys.stderr)
    return 1 if failed else 0


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gsm-restore",
        description="Denoise image files, or undo a known blur. Each output has the "
        "name, format and metadata of its input, and no input is ever overwritten.",
        epilog="The exit status is 1 if any file failed, and 2 if nothing was tried.",
    )
    parser.add_argument(
        "inputs",
        nargs="+",
        type=_path,
        metavar="INPUT",
        help="an image file, or a folder to search with its subfolders",
    )
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        type=_path,
        metavar="FOLDER",
        help="where to write the results; it is made if it doesn't exist",
    )
    parser.add_argument(
        "--psf",
        type=_path,
        metavar="FILE",
        help="also undo the blur of this point spread function, which is an image, a "
        ".npy file, or a table of numbers in .csv or .txt; with a stack of slices, "
        "each time point and channel of an input is deconvolved as one volume",
    )
    parser.add_argument(
        "--sigma",
        type=_numbers,
        help="the standard deviation of white noise, in the file's stored values; "
        "3,10,30 gives one for each channel (default: estimate each file's noise)",
    )
    parser.add_argument(
        "--gain",
        type=_numbers,
        help="for a calibrated camera, how much one photon raises the stored value",
    )
    parser.add_argument(
        "--read-noise",
        type=_numbers,
        metavar="SIGMA",
        help="with --gain, the standard deviation of the stored values in the dark "
        "(default: 0)",
    )
    parser.add_argument(
        "--offset",
        type=_numbers,
        metavar="MEAN",
        help="with --gain, the mean of the stored values in the dark (default: 0)",
    )
    parser.add_argument(
        "--dtype",
        choices=["auto", "same", *_TYPES],
        default="auto",
        metavar="TYPE",
        help=f"the type of the output's values: same, {', '.join(_TYPES)} (default: "
        "the input's, or float32 where rounding would lose much of the result)",
    )
    parser.add_argument(
        "--fill",
        action="store_true",
        help="fill in the pixels that a file marks as no data (default: keep them)",
    )
    parser.add_argument(
        "--method",
        choices=["patch", "wavelet"],
        default="patch",
        help="wavelet is faster and a little less accurate (default: patch)",
    )
    parser.add_argument(
        "-j",
        "--jobs",
        type=int,
        default=-1,
        metavar="N",
        help="how many cores to use (default: all)",
    )
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="replace outputs that already exist (default: skip those files)",
    )
    return parser


def _make_model(options: argparse.Namespace) -> Model:
    noise = _camera_noise(options)
    shared = {"sigma": options.sigma, "noise": noise, "n_jobs": options.jobs}
    if options.psf is None:
        return GSMDenoiser(method=options.method, **shared)
    if options.method != "patch":
        raise ValueError("--psf needs --method patch.")
    return GSMDeconvolver(options.psf, **shared)


def _camera_noise(options: argparse.Namespace) -> NoiseModel | None:
    """Return the noise of a calibrated camera, if the options describe one."""
    gain, read_noise, offset = options.gain, options.read_noise, options.offset
    if gain is None:
        if read_noise or offset:
            raise ValueError("--read-noise and --offset need --gain.")
        return None
    if options.sigma is not None:
        raise ValueError("--sigma can't be given with --gain. Use --read-noise.")
    try:
        return NoiseModel.poisson_gaussian(gain, read_noise or 0, offset or 0)
    except ValueError as error:
        raise ValueError(
            "--gain must be positive and --read-noise not negative. They and --offset "
            "must be finite, with one value or one for each channel."
        ) from error


def _path(text: str) -> Path:
    """Expand ``~``. An empty text, as from an unset variable, would mean ``.``."""
    if not text:
        raise argparse.ArgumentTypeError("a path can't be empty")
    return Path(os.path.expanduser(text))


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number") from None


def _restore_all(
    job: Job, pairs: Sequence[tuple[Path, Path]], overwrite: bool
) -> list[Path]:
    """Restore each source to its target, and return the sources that failed."""
    failed = []
    with tqdm(pairs, unit="file") as bar:
        for source, target in bar:
            try:
                if not overwrite and source.is_file() and target.is_file():
                    line = f"skipped, since {target} exists. --overwrite replaces it."
                else:
                    line = job.restore_file(source, target)
                bar.write(f"{source}: {line}")
            except Exception as error:  # No fault of one file may stop the others.
                is_explained = isinstance(error, ImportError | OSError | ValueError)
                reason = str(error) if is_explained else repr(error)
                bar.write(f"{source}: failed. {reason}", file=sys.stderr)
                failed.append(source)
    return failed
