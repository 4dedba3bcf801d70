"""Which image files a command reads, and where and how each one's output appears.

Files are compared by their device and inode, so that no link, second spelling or
case-insensitive name can disguise an input as an output.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple
from uuid import uuid4

# In a folder, these mark the images. Going by contents would pass over a damaged image
# in silence. A few can't be written, and are here so that they are reported.
_IMAGE_SUFFIXES = {
    *(".apng", ".avif", ".bmp", ".btf", ".dcm", ".dib", ".fit", ".fits", ".fts"),
    *(".gif", ".j2c", ".j2k", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpf", ".jpg", ".jpx"),
    *(".mpo", ".pbm", ".pcx", ".pfm", ".pgm", ".png", ".pnm", ".ppm", ".qoi", ".sgi"),
    *(".fz", ".tga", ".tf8", ".tif", ".tiff", ".webp"),
}


class Plan(NamedTuple):
    """Each image with its output's path, and the other files that the folders hold."""

    pairs: list[tuple[Path, Path]]
    ignored: list[Path]


def plan_outputs(
    inputs: Sequence[Path],
    folder: Path,
    overwrite: bool,
    protected: Sequence[Path] = (),
) -> Plan:
    """Give each file its own name in ``folder``, and a folder's files their subfolders.

    It is a ``ValueError`` if an output would replace an input, a ``protected`` file or
    another output. A missing input is left in the plan, to be reported when it is read.
    """
    pairs, ignored = [], []
    for path in inputs:
        if not os.path.isdir(path):
            pairs.append((path, folder / path.name))
            continue
        for file in _walk(path, {_identity(folder)}):
            if file.suffix.lower() in _IMAGE_SUFFIXES or os.path.isdir(file):
                pairs.append((file, folder / file.relative_to(path)))
            else:
                ignored.append(file)
    originals = [*protected, *(source for source, _ in pairs)]
    if overwrite:
        # An output folder within an input folder may hold originals too.
        originals += [x for path in inputs if os.path.isdir(path) for x in _walk(path)]
    _refuse_replacing(originals, [target for _, target in pairs])
    return Plan(_without_repeats(pairs), ignored)


def prepare_folders(folder: Path, targets: Sequence[Path]) -> None:
    """Check that the output folder can be written to, and clear up after a killed run.

    The partial files of other targets may belong to a command that is still running.
    """
    folder.mkdir(parents=True, exist_ok=True)
    try:
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(f"{folder} can't be written to: {error.strerror}.") from error
    stems = set(map(_partial_stem, targets))
    for parent in {target.parent for target in targets}:
        for path in parent.glob(".*.partial"):
            if path.with_suffix("").with_suffix("") in stems:
                with suppress(OSError):
                    path.unlink()


@contextmanager
def whole_or_not_at_all(target: Path) -> Iterator[Path]:
    """Give a ``with`` block a new hidden file, and rename it if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = Path(f"{_partial_stem(target)}.{uuid4().hex}.partial")
    try:
        partial.touch()
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())  # A power cut could otherwise leave it empty.
        partial.replace(target)
    finally:
        with suppress(OSError):
            partial.unlink()


def _partial_stem(target: Path) -> Path:
    """Return a hidden path that stands for the target, however long its name is."""
    return target.with_name(f".{sha256(os.fsencode(target.name)).hexdigest()}")


def _walk(folder: Path, excluded: set[object] | None = None) -> Iterator[Path]:
    """Yield the files that aren't hidden, and any folder that can't be listed.

    Links are followed, except to an ``excluded`` folder or back to an enclosing one.
    """
    excluded = {_identity(folder), *(excluded or ())}
    try:
        paths = sorted(x for x in folder.iterdir() if not x.name.startswith("."))
    except OSError:
        yield folder
        return
    for path in paths:
        if not os.path.isdir(path):
            yield path
        elif _identity(path) not in excluded:
            yield from _walk(path, excluded)


def _refuse_replacing(originals: Sequence[Path], targets: Sequence[Path]) -> None:
    by_identity = {_identity(path): path for path in originals}
    for target in targets:
        if original := by_identity.get(_identity(target)):
            raise ValueError(
                f"The output {target} would replace the input {original}. Choose "
                "another output folder."
            )


def _without_repeats(pairs: Sequence[tuple[Path, Path]]) -> list[tuple[Path, Path]]:
    """Drop a file that was named twice, and refuse two files that have one output."""
    by_target: dict[object, tuple[Path, Path]] = {}
    for source, target in pairs:
        first, _ = by_target.setdefault(_identity(target), (source, target))
        if _identity(first) != _identity(source):
            raise ValueError(
                f"{first} and {source} would both be written to {target}. Pass a "
                "folder that holds both, or give each its own output folder."
            )
    return list(by_target.values())


def _identity(path: Path) -> object:
    """Return what all names of one file share: its inode, or else its real path."""
    real_path = os.path.realpath(path)  # This also resolves "missing/..".
    try:
        status = os.stat(real_path)
    except OSError:
        return real_path
    # Some network file systems report 0 for every inode.
    return (status.st_dev, status.st_ino) if status.st_ino else real_path
