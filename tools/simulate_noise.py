"""Random scenes with random noise, on which ``train_noise_networks.py`` trains.

Scenes are crops and thumbnails of photographs, and drawn textures, cells, points
and text. The noise is white, filtered, counted, or passed through a model of a camera.
Images are floats of shape (height, width, n_channels). All but their brightest points
run from 0 to about 255.
"""

import io
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import fft, ndimage

LUMINANCE = np.array([0.299, 0.587, 0.114])
CHARACTERS = "abcdefghijklmnopqrstuvwxyzaeeinorstAMT0123,.        "
# These are the shares of photographs, textures, cells, points, drawings and pages.
GREY_SCENES = [0.24, 0.11, 0.15, 0.30, 0.05, 0.15]
COLOUR_SCENES = [0.65, 0.18, 0.06, 0.03, 0.02, 0.06]
# These are the shares of no noise, Gaussian noise, photons and a camera's noise.
GREY_NOISES, COLOUR_NOISES = [0.1, 0.5, 0.29, 0.11], [0.1, 0.3, 0.1, 0.5]
THUMBNAIL_NOISES = [0.2, 0.65, 0.15, 0]  # Shrinking averages a camera's noise away.


class Example(NamedTuple):
    """An image with known noise. ``noise`` is as it was before any clipping."""

    noisy: np.ndarray
    clean: np.ndarray
    noise: np.ndarray
    is_compressed: bool


def log_uniform(rng, low: float, high: float, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return ndimage.gaussian_filter(image, (sigma, sigma, 0), truncate=3)


@cache
def load(path: Path) -> Image.Image:
    return Image.open(path).convert("RGB")


def photograph(rng, paths: list[Path], shape: tuple[int, int]) -> np.ndarray:
    """Crop a photograph after a zoom, and reflect it if it is too small."""
    picture = load(paths[rng.integers(len(paths))])
    zoom = rng.choice([1, log_uniform(rng, 0.4, 1), log_uniform(rng, 1, 3)])
    size = np.minimum(np.divide(shape[::-1], zoom), picture.size).astype(int)
    if rng.random() < 0.15:  # A small crop that is repeated gives a uniform texture.
        size = np.minimum(size, rng.integers(50, 110, 2))
    corner = rng.integers(np.subtract(picture.size, size) + 1)
    crop = picture.crop(np.r_[corner, corner + size].tolist())
    crop = crop.resize(tuple(np.ceil(size * zoom).astype(int)), Image.LANCZOS)
    image = np.asarray(crop, np.float32)[: shape[0], : shape[1]]
    margins = [(0, n) for n in np.subtract((*shape, 3), image.shape)]
    return np.pad(image, margins, "symmetric")


def thumbnail(rng, paths: list[Path], shape, is_colour: bool) -> np.ndarray:
    """Shrink a photograph so far that its detail is nearly as fine as noise."""
    picture = load(paths[rng.integers(len(paths))])
    size = (np.array(picture.size) * log_uniform(rng, 0.07, 0.45)).astype(int)
    method = rng.choice([Image.LANCZOS, Image.BICUBIC, Image.BOX, Image.NEAREST])
    image = np.asarray(picture.resize(tuple(size), method), np.float32)
    margins = [(0, n) for n in (*shape, 0)]
    top, left = rng.integers(size[::-1] // 4)
    image = np.pad(image, margins, "symmetric")[top:, left:][: shape[0], : shape[1]]
    return image if is_colour else image @ LUMINANCE[:, None].astype(np.float32)


def random_field(rng, shape, slope: float, knee: float) -> np.ndarray:
    """Draw a Gaussian field whose power falls as ``frequency**-slope`` past a knee."""
    stretch = log_uniform(rng, 0.6, 1.7)
    f = np.hypot(fft.fftfreq(shape[0])[:, None] * stretch, fft.rfftfreq(shape[1]))
    gain = (f**2 + knee**2) ** (-slope / 4)
    field = fft.irfft2(fft.rfft2(rng.normal(size=shape)) * gain, shape)
    return (field - field.mean()) / field.std()


def straws(rng, shape) -> np.ndarray:
    """Heap up short strokes, each of which hides those beneath it."""
    picture, length = Image.new("F", (2 * shape[1], 2 * shape[0])), rng.uniform(4, 40)
    n = min(int(np.prod(shape) / length * rng.uniform(0.5, 3)), 6000)
    starts = rng.uniform(0, picture.size, (n, 2))
    ends = starts + length * rng.normal(rng.normal(0, 0.6, 2), 0.7, (n, 2))
    draw, width = ImageDraw.Draw(picture), int(rng.integers(2, 7))
    for line, shade in zip(
        np.c_[starts, ends].tolist(), rng.normal(size=n), strict=True
    ):
        draw.line(line, shade, width)
    return ndimage.gaussian_filter(np.asarray(picture.reduce(2)), rng.uniform(0, 0.8))


def texture(rng, shape) -> np.ndarray:
    """Draw pebbles, fibres, a weave, straws or clouds, mostly with no smooth region."""
    image = random_field(
        rng, shape, rng.uniform(1.8, 3.5), log_uniform(rng, 3e-3, 0.04)
    )
    kind = rng.integers(5)
    if kind == 0:
        is_empty = rng.random(shape) > log_uniform(rng, 3, 30) ** -2
        distances, nearest = ndimage.distance_transform_edt(is_empty, 1, True, True)
        image = rng.uniform(0.2, 1) * image + rng.normal(size=shape)[tuple(nearest)]
        image -= rng.random() * distances / distances.std()
    elif kind == 1:
        for _ in range(3):
            ridges = random_field(rng, shape, 5, log_uniform(rng, 0.01, 0.06))
            image += rng.uniform(1, 4) * np.exp(-log_uniform(rng, 2, 20) * ridges**2)
    elif kind == 2:
        for frequency in rng.uniform(-2.5, 2.5, (rng.integers(1, 4), 2)):
            image += log_uniform(rng, 0.3, 5) * np.sin(
                np.tensordot(frequency, np.indices(shape), 1)
            )
    elif kind == 3:
        image = rng.uniform(0.1, 0.7) * image + straws(rng, shape)
    image *= np.exp(rng.uniform(0, 0.4) * random_field(rng, shape, 4, 0.02))
    if rng.random() < 0.3:  # A scanner or a camera sharpens the picture.
        image += rng.uniform(0.5, 3) * (image - ndimage.gaussian_filter(image, 1))
    image = (image - image.mean()) / image.std()
    if rng.random() < 0.15:  # Beside a smooth region, even white grain is detail.
        image += rng.uniform(0, 4) * rng.normal(size=shape)
        image *= random_field(rng, shape, 6, 0.004) > rng.uniform(-1, 0)
        image *= 1 / (image.std() or 1)
    image = 128 + log_uniform(rng, 12, 50) * image
    return image[..., None] * rng.uniform(0.6, 1, 3)


def micrograph(rng, shape) -> np.ndarray:
    """Draw cells, filaments and spots on a dark ground, as a lens blurs them."""
    cells = np.maximum(random_field(rng, shape, 5, 0.01) - rng.uniform(-1, 1.2), 0)
    grain = random_field(rng, shape, rng.uniform(2, 4), log_uniform(rng, 0.005, 0.05))
    ridges = np.exp(-30 * random_field(rng, shape, 6, 0.02) ** 2)
    spots = (rng.random(shape) < log_uniform(rng, 1e-4, 1e-2)) * rng.pareto(2, shape)
    weights = rng.random(3) ** 2
    image = np.sqrt(cells) * (weights[0] * np.exp(grain / 2) + weights[1] * ridges)
    image = blur((image + 10 * weights[2] * spots)[..., None], rng.uniform(0.7, 2.5))
    image = image / np.quantile(image + 1e-9, 0.999) * rng.uniform(60, 230)
    return (image + log_uniform(rng, 0.1, 25)) * rng.uniform(0.3, 1, 3)


def points(rng, shape) -> np.ndarray:
    """Draw stars, beads, threads or walls, from sparse to crowded, through a lens."""
    zoom = rng.choice([1, 2])  # A finer grid puts the points between the pixels.
    fine, kind = tuple(zoom * np.array(shape)), rng.choice(3, p=[0.76, 0.12, 0.12])
    if kind == 0:
        n = int(log_uniform(rng, rng.choice([3e-4, 0.01]), 0.4) * np.prod(shape)) + 2
        places = rng.integers(fine, size=(n, 2))
        fluxes = rng.lognormal(0, rng.uniform(0, 1) ** 2, n)
        if rng.random() < 0.5:
            fluxes = rng.pareto(rng.uniform(0.7, 2), n) + rng.choice([0.2, 1])
    elif kind == 1:
        n, length = int(log_uniform(rng, 4, 250)), int(rng.integers(40, 300))
        turns = rng.normal(0, log_uniform(rng, 0.01, 0.2), (n, length))
        path = np.exp(1j * (turns.cumsum(1) + rng.uniform(0, 7, (n, 1)))).cumsum(1)
        path = np.dstack([path.real, path.imag]) * 0.7 + rng.uniform(0, fine, (n, 1, 2))
        places = path.reshape(-1, 2).astype(int) % fine
        fluxes = rng.lognormal(0, 0.4, n).repeat(length)
    else:
        is_empty = rng.random(fine) > (zoom * log_uniform(rng, 5, 40)) ** -2
        is_empty[0, 0] = is_empty[-1, -1] = False
        nearest = ndimage.distance_transform_edt(is_empty, 1, False, True)
        places = np.argwhere(ndimage.laplace(nearest[0] * fine[1] + nearest[1]))
        fluxes = np.ones(len(places))
    image = np.zeros((*fine, 1), np.float32)
    np.add.at(image[..., 0], tuple(places.T), fluxes)
    width = zoom * log_uniform(rng, 0.45, rng.choice([1, 2.5]))
    wings = (rng.random() < 0.35) * rng.uniform(0, 0.6)
    image = (blur(image, width) + wings * blur(image, 2.5 * width))[::zoom, ::zoom]
    image /= np.quantile(image, rng.choice([0.98, 0.995, 0.9995])) + 1e-3 * image.max()
    if rng.random() < 0.35:
        glow = random_field(rng, shape, rng.uniform(3, 5), 0.01)[..., None]
        image += log_uniform(rng, 0.01, 0.5) * np.exp(glow / 2)
    image = (rng.random() < 0.92) * log_uniform(rng, 0.5, 100) + image * rng.uniform(
        60, 200
    )
    if rng.random() < 0.08:  # Points may also be dark on a bright ground.
        image = 240 * np.exp(-image / 150)
    return image * rng.uniform(0.3, 1, 3)


def drawing(rng, shape) -> np.ndarray:
    """Draw a ramp or slow waves, with or without flat shapes."""
    image = np.tensordot(rng.normal(0, 0.15, 2), np.indices(shape), 1)
    if rng.random() < 0.6:
        image += 20 * random_field(rng, shape, rng.uniform(6, 12), 0.01)
    if rng.random() < 0.5:
        image += 80 * (random_field(rng, shape, 6, log_uniform(rng, 0.005, 0.08)) > 0.5)
    return (image - image.min() + 20)[..., None] * rng.uniform(0.5, 1, 3)


def page(rng, shape) -> np.ndarray:
    """Print random words, or else a fine regular pattern."""
    if rng.random() < 0.4:
        phase = np.tensordot(rng.uniform(-3, 3, 2), np.indices(shape), 1)
        return (128 + log_uniform(rng, 15, 90) * np.sin(phase))[..., None] * np.ones(3)
    zoom, size = rng.choice([1, 1, 2]), log_uniform(rng, 6, 20)
    ink, paper = rng.uniform(0, 90), rng.choice([255, rng.uniform(170, 250)])
    if rng.random() < 0.15:
        ink, paper = paper, ink
    picture = Image.new("L", (zoom * shape[1], zoom * shape[0]), int(paper))
    font, letters = ImageFont.load_default(zoom * size), list(CHARACTERS)
    left, top = zoom * rng.choice([0, 0, 30], 2)
    for y in np.arange(top, picture.height, zoom * size * rng.uniform(0.95, 1.5)):
        line = "".join(rng.choice(letters, int(2.5 * shape[1] / size)))
        ImageDraw.Draw(picture).text((left, y), line, int(ink), font)
    return np.asarray(picture.reduce(int(zoom)), np.float32)[..., None] * np.ones(3)


def scene(rng, paths: list[Path], shape, is_colour: bool) -> tuple[np.ndarray, bool]:
    """Return a clean image, and whether it is a photograph."""
    kind = rng.choice(6, p=COLOUR_SCENES if is_colour else GREY_SCENES)
    if kind:
        image = (texture, micrograph, points, drawing, page)[kind - 1](rng, shape)
    else:
        image = photograph(rng, paths, shape)
    if not is_colour:
        image = (image @ LUMINANCE)[..., None]
    if rng.random() < 0.2:
        image = blur(image, rng.uniform(0.4, 1.3))
    return np.maximum(image, 0).astype(np.float32), not kind


def compress(
    image: np.ndarray, name: str, quality: int, subsampling: int
) -> np.ndarray:
    file = io.BytesIO()
    pixels = Image.fromarray(image.round().clip(0, 255).astype(np.uint8).squeeze())
    pixels.save(
        file, name, quality=int(quality), subsampling=int(subsampling), method=2
    )
    return np.atleast_3d(np.asarray(Image.open(file).convert(pixels.mode), np.float32))


def filtered(rng, noise: np.ndarray) -> np.ndarray:
    """Correlate white noise in space, and keep its variance."""
    kind = rng.choice(5, p=[0.45, 0.15, 0.15, 0.1, 0.15])
    if kind == 0:
        result = blur(noise, log_uniform(rng, 0.4, 2.2))
    elif kind == 1:
        result = ndimage.gaussian_filter(noise, (*rng.uniform(0, 1.8, 2), 0))
    elif kind == 2:  # A scanning microscope correlates the pixels along its lines.
        taps = rng.uniform(0.1, 0.7) ** np.arange(5)
        result = ndimage.convolve1d(noise, taps, axis=rng.integers(2))
    elif kind == 3:
        result = ndimage.uniform_filter(noise, (*rng.integers(1, 5, 2), 1))
    else:
        result = ndimage.convolve(
            noise, rng.normal(1, 0.7, (*rng.integers(2, 4, 2), 1))
        )
    result = result / result.std()
    if rng.random() < 0.25:
        result += log_uniform(rng, 0.2, 2) * rng.normal(size=noise.shape)
    return result * noise.std() / result.std()


def gaussian_noise(rng, clean: np.ndarray) -> np.ndarray:
    noise = rng.standard_normal(clean.shape, np.float32)
    if rng.random() < 0.15:
        noise += rng.uniform(0.3, 2) * rng.normal(size=(*clean.shape[:2], 1))
    if rng.random() < 0.15:
        noise *= log_uniform(rng, 0.3, 3, clean.shape[2])
    return log_uniform(rng, rng.choice([0.1, 0.5, 3, 3]), 70) * noise / noise.std()


def photon_noise(rng, clean: np.ndarray) -> np.ndarray:
    peak = log_uniform(rng, *[(0.2, 20), (3, 300), (30, 200_000)][rng.integers(3)])
    gain = (np.quantile(clean, 0.995) + 1) / peak
    counts = rng.poisson(clean / gain)
    if rng.random() < 0.25:  # A photomultiplier amplifies each photon at random.
        order = log_uniform(rng, 1, 8)
        counts = rng.gamma(order * counts, 1 / order)
    read_noise = (rng.random() < 0.45) * log_uniform(rng, 0.1, 5)
    return gain * rng.normal(counts, read_noise) - clean


def camera(rng, clean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Add a sensor's noise as demosaicking, noise reduction and sharpening leave it."""
    if rng.random() < 0.7:
        clean = blur(clean, rng.uniform(0.3, 1))
    light = (np.broadcast_to(clean, (*clean.shape[:2], 3)) / 255) ** 2.2 + 0.003
    slope = light ** (1 / 2.2 - 1) * (1 - rng.uniform(0, 0.8) * light.clip(0, 1))
    deviation = np.sqrt(light + log_uniform(rng, 1e-3, 0.1)) * slope
    raw = rng.standard_normal(clean.shape[:2], np.float32)
    sites = np.zeros((*raw.shape, 3), np.float32)
    sites[::2, ::2, 0], sites[1::2, 1::2, 2] = 4 * log_uniform(rng, 1.1, 1.7, 2)
    sites[1::2, ::2, 1] = sites[::2, 1::2, 1] = 2
    noise = blur(raw[..., None] * sites, rng.uniform(0.7, 1))
    noise += rng.uniform(0, 0.7) * (raw[..., None] - blur(raw[..., None], 0.8))
    brightness = (noise * deviation) @ LUMINANCE[:, None]
    colour = rng.uniform(1, 2) * (noise * deviation - brightness)
    colour = blur(colour, log_uniform(rng, 0.5, 4)) * rng.uniform(0.4, 1)
    brightness -= rng.uniform(0, 0.8) * (
        brightness - blur(brightness, rng.uniform(0.5, 2))
    )
    brightness += rng.uniform(0, 1) * (brightness - blur(brightness, 1))
    scale = log_uniform(rng, 1.5, 14) / brightness.std()
    # Noise reduction spares edges, and the noise around them.
    edges = blur(np.abs(clean - blur(clean, 1)).mean(axis=2, keepdims=True), 1.5)
    brightness *= 1 + rng.uniform(0, 0.8) * np.tanh(edges / 4)
    return clean, scale * (brightness + (colour if clean.shape[2] == 3 else 0))


def simulate(rng, clean: np.ndarray, shares: list[float] | None = None) -> Example:
    """Add one of four kinds of noise, which have these ``shares`` if any are given."""
    is_colour = clean.shape[2] > 1
    kind = rng.choice(4, p=shares or (COLOUR_NOISES if is_colour else GREY_NOISES))
    quality = rng.integers(45, 99) if rng.random() < (0.2, 0.27, 0.05, 0)[kind] else 0
    if kind == 0:
        noise = np.zeros_like(clean)
    elif kind == 3:
        clean, noise = camera(rng, clean.clip(max=255))
        quality = rng.integers(85, 101) if rng.random() < 0.85 else 0
    else:
        noise = (gaussian_noise, photon_noise)[kind - 1](rng, clean)
        if rng.random() < (0.47, 0.25 * (noise.std() < clean.mean()))[kind - 1]:
            noise = filtered(rng, noise)
    if not is_colour and rng.random() < 0.02:  # Grey is stored with a slight tint.
        tint = rng.uniform(1 - rng.choice([0.02, 0.3]), 1, 3)
        clean, noise = clean * tint, noise * tint
    if quality:
        settings = rng.choice(["JPEG", "WEBP"], p=[0.9, 0.1]), quality, rng.integers(3)
        noisy, clean = (compress(x, *settings) for x in (clean + noise, clean))
        # Noise moves the codec's errors around, and then they count as noise too.
        return Example(noisy, clean, noisy - clean, True)
    noisy = clean + noise
    if rng.random() < (0.25 if kind == 2 else 0.4):
        noisy = noisy.round().clip(0, 255 if clean.max() < 400 else None)
    if kind and rng.random() < 0.06:
        is_faulty = rng.random(noisy.shape) < log_uniform(rng, 3e-4, 1e-2)
        noisy[is_faulty] = rng.choice([0, 255, 255], is_faulty.sum())
    return Example(noisy, clean, noise, False)


def real_noise(rng, pairs: list[tuple[Path, Path]], paths, shape, is_colour: bool):
    """Crop a real noisy photograph, and often add another scene's detail."""
    noisy, clean = (np.asarray(load(path)) for path in pairs[rng.integers(len(pairs))])
    top, left = rng.integers(np.subtract(clean.shape[:2], shape) + 1)
    crop = np.s_[top : top + shape[0], left : left + shape[1], :: rng.choice([-1, 1])]
    noisy, clean = noisy[crop].astype(np.float32), clean[crop].astype(np.float32)
    noise = (noisy - clean) * log_uniform(rng, 1, 1.5)
    if rng.random() < 0.6:
        detail = blur(
            scene(rng, paths, shape, True)[0].clip(max=255), rng.uniform(0.5, 1.1)
        )
        detail -= ndimage.uniform_filter(detail, (41, 41, 1))
        clean = clean + rng.uniform(0.2, 1) * detail
    if not is_colour:
        clean, noise = clean @ LUMINANCE[:, None], noise @ LUMINANCE[:, None]
    return Example((clean + noise).round(), clean, noise, True)
