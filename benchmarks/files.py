"""What gsm-restore keeps of a file, by the account of GDAL and Astropy."""

import argparse
import io
import warnings
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rasterio
import tifffile
from astropy.io import fits
from PIL import Image
from timing import print_header, print_row

from gsm_restore import main as gsm_restore
from sklearn_gsm import GSMDenoiser


def restore(source: Path, folder: Path, *options: str) -> Path | None:
    """Return the path of the output, or None if the file is refused."""
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        status = gsm_restore([str(source), "-o", str(folder), "--overwrite", *options])
    return None if status else folder / source.name


def contents(path: Path) -> tuple[list[np.ndarray], list[np.ndarray], list[object]]:
    """Return a file's values, its masks, and its metadata apart from the record."""
    if path.suffix == ".fits":
        values, header = fits.getdata(path, header=True)
        cards = [
            x.image for x in header.cards if x.keyword != "HISTORY" and not x.is_blank
        ]
        return [values], [np.isnan(values)], cards
    values, masks, metadata = [], [], []
    with rasterio.open(path) as file:
        names = file.subdatasets or [path]
    for name in names:
        with rasterio.open(name) as page:
            values.append(page.read())
            masks.append(page.read_masks())
            tags = {k: v for k, v in page.tags().items() if k != "TIFFTAG_SOFTWARE"}
            others = [page.tags(ns=x) for x in ("RPC", "COLOR_PROFILE", "xml:XMP")]
            metadata += [page.crs, page.transform, repr(page.nodata), tags, *others]
    return values, masks, metadata


def compare(source: Path, output: Path | None) -> list[bool]:
    """Tell whether the values, the masks and the metadata are the same."""
    if output is None:
        return [False] * 3
    (*old, old_metadata), (*new, new_metadata) = contents(source), contents(output)
    pairs = zip(old, new, strict=True)
    same = [np.array_equal(a, b, equal_nan=True) for a, b in pairs]
    return [*same, old_metadata == new_metadata]


def kept(data: Path, folder: Path) -> None:
    print_header("Files", "Options", "Number", "Same values", "masks", "metadata")
    for name in ("tiffs", "geotiff", "sky"):
        sources = sorted((data / name).iterdir())
        for options in (["--sigma", "0"], ["--sigma", "3", "--method", "wavelet"]):
            same = [compare(x, restore(x, folder, *options)) for x in sources]
            print_row(name, " ".join(options), len(sources), *np.sum(same, axis=0))


def photons(data: Path, folder: Path) -> None:
    scenes = []
    for name in ("set12/01.png", "fmd/Confocal_FISH_mean.png"):
        with Image.open(data / name) as image:
            scene = np.asarray(image.convert("L").resize((256, 256)), float)
        scenes.append(scene / scene.mean())
    rng, source = np.random.default_rng(0), folder / "counts.tif"
    print_header("Photons", "Types", "Flux over the input's", "Error over Python's")
    for mean in (0.1, 0.3, 1, 2, 5):
        types, fluxes, errors = [], [], []
        for truth in (mean * scene for scene in scenes):
            tifffile.imwrite(source, counts := rng.poisson(truth).astype(np.uint16))
            written = tifffile.imread(restore(source, folder / "out"))
            [exact] = GSMDenoiser().transform([counts])
            types.append(written.dtype.name)
            fluxes.append(f"{written.sum(dtype=float) / counts.sum():.4f}")
            ratio = np.linalg.norm(written - truth) / np.linalg.norm(exact - truth)
            errors.append(f"{ratio:.3f}")
        print_row(mean, *map(", ".join, (types, fluxes, errors)))


if __name__ == "__main__":
    tables = {"kept": kept, "photons": photons}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("table", choices=tables)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
    with TemporaryDirectory() as folder:
        tables[arguments.table](arguments.data, Path(folder))
