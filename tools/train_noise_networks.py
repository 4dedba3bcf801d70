"""Train the two networks that estimate an image's noise. This needs PyTorch.

    python tools/train_noise_networks.py curve simulate DATA curve.npz
    python tools/train_noise_networks.py curve fit curve.npz
    python tools/train_noise_networks.py spectrum simulate DATA s.npz --images 130000
    python tools/train_noise_networks.py spectrum fit s.npz

DATA holds bsds300/train, kodak_gray, kodak_color and polyu. Each example goes through
the package's own steps, so the second network learns to allow for the first's errors.
"""

import argparse
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage
from simulate_noise import (
    THUMBNAIL_NOISES,
    Example,
    real_noise,
    scene,
    simulate,
    thumbnail,
)
from tqdm import tqdm, trange

from sklearn_gsm._restoration.noise import curve, estimate, spectrum
from sklearn_gsm._restoration.noise.sample import channel_extremes, sample_patches
from sklearn_gsm._restoration.noise.stabilizer import Stabilizer

FOLDER = Path(spectrum.__file__).parent
N_BANDS, N_BINS = 35, curve.N_POINTS - 2
# Each knot of the spectrum stands for this share of the frequencies.
AREAS = np.kron(*[spectrum.knot_weights().mean(axis=1)] * 2)
# The squared gradient multiplies the power at each knot by this.
GRADIENTS = np.add.outer(*[4 * np.sin(np.pi * spectrum.KNOTS) ** 2] * 2).ravel()
# JPEG leaves few, large coefficients at high frequencies, which pass for detail unless
# more noise is assumed there. This share of the power at 0.2 cycles per pixel is added.
JPEG_FLOOR = 0.25
# Drawn scenes and clean photographs have about this much noise of their own.
OWN_VARIANCES = (0.05, 1.0)
# Pixels are grouped between these quantiles of the detail around them.
STRATA = (0.3, 0.6, 0.85, 0.97)
# The denoiser adapts to each patch, so it acts as a Wiener filter would on less detail.
DETAIL_SHARE = 0.5
# A photograph's colour differences have only this share of its own noise.
COLOUR_SHARE_OF_OWN = 0.1
# A camera's processing leaves noise with heavy tails. On PolyU's photographs, the
# denoiser does best if it assumes this many times their variance.
CAMERA_FACTOR = 1.1
# So many of the scenes are thumbnails, of which this share is in colour.
THUMBNAIL_SHARE, COLOUR_SHARE_OF_THUMBNAILS = 0.16, 0.7
N_EPOCHS = 22


def draw_examples(data: Path, seed: int, colour_share: float) -> Iterator[tuple]:
    """Yield examples without end, each with the variance of its scene's own noise.

    A scene is slow to draw, so it serves twice.
    """
    folders = ["bsds300/train", "kodak_gray", "kodak_color"]
    paths = [path for folder in folders for path in sorted((data / folder).iterdir())]
    noisy, clean = (sorted(data.glob(f"polyu/*_{end}.JPG")) for end in ("real", "mean"))
    pairs, rng = list(zip(noisy, clean, strict=True)), np.random.default_rng(seed)
    while True:
        if colour_share and rng.random() < THUMBNAIL_SHARE:
            is_colour = rng.random() < COLOUR_SHARE_OF_THUMBNAILS
            shape = 8 * rng.integers(8, rng.choice([9, 20]), 2)
            image = thumbnail(rng, paths, shape, is_colour)
            yield simulate(rng, image, THUMBNAIL_NOISES), OWN_VARIANCES[0]
            continue
        shape = tuple(
            8 * rng.integers(9, rng.choice([20, 36, 52], p=[0.62, 0.33, 0.05]), 2)
        )
        is_colour = rng.random() < colour_share
        if rng.random() < (0.6 if is_colour else 0.06):
            yield real_noise(rng, pairs, paths, shape, is_colour), OWN_VARIANCES[1]
        else:
            image, is_photograph = scene(rng, paths, shape, is_colour)
            yield simulate(rng, image), OWN_VARIANCES[is_photograph]
            yield (
                simulate(rng, image[::-1].swapaxes(0, 1)),
                OWN_VARIANCES[is_photograph],
            )


def curve_rows(example: Example, own: float, rng) -> tuple | None:
    """Return each bin's input, the log-variance of its noise, and whether it exists."""
    noisy, clean, noise = (x.mean(axis=2) for x in example[:3])
    noise = np.clip(noisy - clean, noise.min(), noise.max())
    patches, truth = (
        sample_patches([[x]], channel_extremes([[x]]), 0).of_channels(0)
        for x in (noisy, noise)
    )
    means, coefficients = (field[patches.shows_noise] for field in patches[:2])
    if len(means) < 80:
        return None
    bins = curve.intensity_bins(means)
    inputs, units = curve.bin_statistics(means, coefficients, bins)
    energies = np.square(truth.coefficients[patches.shows_noise]).mean(axis=1)
    # An image without noise has a constant curve.
    floor = 1e-3 * np.exp(units.min()) if energies.any() else np.exp(units.min())
    target = np.log([energies[members].mean() + floor for members in bins]) - units
    rows = inputs, target, np.ones(len(bins))
    margin = [(0, N_BINS - len(bins))]
    return tuple(np.pad(x, margin + [(0, 0)] * (x.ndim - 1))[None] for x in rows)


def power_at_knots(fields: np.ndarray) -> np.ndarray:
    """Return windowed periodograms, as (n_components, n_windows, n_knots, n_knots)."""
    size = spectrum.GRID_SIZE
    windows = sliding_window_view(fields, (size, size), axis=(1, 2))[:, ::32, ::32]
    windows = windows.reshape(len(fields), -1, size, size).astype(np.float32)
    taper = np.outer(np.hanning(size), np.hanning(size)).astype(np.float32)
    windows -= windows.mean(axis=(2, 3), keepdims=True)
    power = np.abs(fft.fft2(windows * taper / np.linalg.norm(taper))) ** 2
    # The lowest frequencies get the power at two cycles per window.
    ring = power[..., [0, 0, 2, 2, 2, 1], [2, -2, 0, 1, -1, 2]].mean(axis=-1)
    power[..., [[-1], [0], [1]], [-1, 0, 1]] = ring[..., None, None]
    hats = (spectrum.knot_weights() ** 2).astype(np.float32)
    hats /= hats.sum(axis=1, keepdims=True)
    return hats @ power @ hats.T


def spectrum_rows(example: Example, own: float, rng) -> tuple | None:
    """Return each component's input, the spectra of its noise and detail, and strata.

    Each stratum has its weight in the image's squared error, and factors for the two
    spectra. Last comes the variance of the scene's own noise.
    """
    noisy, clean, noise = (np.moveaxis(x, 2, 0) for x in example[:3])
    small = np.geomspace(8, [48, 64], 20, False, int)[rng.integers(20)]
    is_cropped = rng.random() < (
        0.6 if noisy[0].size == spectrum.GRID_SIZE**2 else 0.08
    )
    height, width = small if is_cropped else (None, None)
    frames = [noisy[:, :height, :width]]
    extremes = channel_extremes(frames)
    scales = estimate.sample_scales(frames, extremes, "An example")
    if not scales[0].shows_noise.any(axis=1).all():
        return None
    is_common = estimate.is_noise_common(scales[0])
    curves = estimate.estimate_curves(scales[0], extremes, is_common)
    stationary = estimate.make_stationary(scales, curves, is_common)
    (analysis, is_opponent), coefficients = stationary
    inputs, units = spectrum.component_statistics(coefficients, is_opponent)
    variances = [np.interp(x, *c[:2]) for x, c in zip(clean, curves, strict=True)]
    # Next to no variance is fitted where there are no photons, and ratios mean nothing.
    typical = np.sqrt(variances).mean(axis=(1, 2), keepdims=True)
    deviations = np.maximum(np.sqrt(variances), 0.3 * typical)
    stabilized = [
        Stabilizer(*c[:2]).forward(x) for x, c in zip(clean, curves, strict=True)
    ]
    noise, clean = (
        np.tensordot(analysis, x, 1) for x in (noise / deviations, stabilized)
    )
    noises, details = mean_shape(noise, AREAS), mean_shape(clean, AREAS * GRADIENTS)
    if example.is_compressed:
        noises += JPEG_FLOOR * noises[:, 3:4, 2:3]
    units, weights = np.exp(units), np.mean(deviations**2, axis=0)
    strata = np.array(
        [stratify(*pair, weights) for pair in zip(noise, clean, strict=True)]
    )
    strata[:, 1:] /= units[:, None, None]
    own *= np.square(analysis) @ typical.ravel() ** -2 / units
    return inputs, *(x.reshape(len(x), -1) for x in (noises, details)), strata, own


def mean_shape(fields: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Average the windows' periodograms, each divided by a weighted sum of its own."""
    power = power_at_knots(fields) + 1e-12
    return np.mean(
        power / (power.reshape(*power.shape[:2], 1, 1, -1) @ weights), axis=1
    )


def stratify(noise: np.ndarray, clean: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each stratum's weight, mean squared noise and mean squared gradient."""
    steps = (np.diff(clean, axis=a, append=clean.take([-1], a)) for a in (0, 1))
    detail = ndimage.uniform_filter(sum(np.square(x) for x in steps), 7).ravel().clip(0)
    cuts = (detail.size * np.array(STRATA)).astype(int)
    strata = np.split(np.argpartition(detail, cuts), cuts)
    fields = np.array([weights.ravel(), noise.ravel() ** 2, detail])
    means = np.transpose([fields[:, pixels].mean(axis=1) for pixels in strata])
    means[0] *= np.diff([0, *STRATA, 1]) / weights.mean()
    return means


def make_rows(name: str, data: Path, n_images: int, seed: int) -> list[np.ndarray]:
    function, colour_share = (
        (curve_rows, 0) if name == "curve" else (spectrum_rows, 0.3)
    )
    examples = islice(draw_examples(data, seed, colour_share), n_images)
    rng = np.random.default_rng(seed)
    rows = (function(*x, rng) for x in tqdm(examples, total=n_images, mininterval=30))
    columns = zip(*filter(None, rows), strict=True)
    return [np.concatenate(x, dtype=np.float32) for x in columns]


def transposed(inputs: np.ndarray, n_energies: int) -> np.ndarray:
    """Return the inputs of transposed images, whose first columns are by band."""
    bands = np.arange(N_BANDS + 1).reshape(6, 6).T.ravel()[1:] - 1
    order = np.arange(inputs.shape[-1])
    order[:n_energies] = order[:n_energies].reshape(-1, N_BANDS)[:, bands].ravel()
    return inputs[..., order]


def curve_loss(outputs, target, exists):
    """Return the Gaussian loss of each image's log-variances, with a common offset.

    Only the shape matters, so the offset has a wide prior and is integrated out.
    """
    errors = curve.MIN_ERROR + outputs[..., 1].exp()
    residuals, weights = target - outputs[..., 0], exists / errors**2
    precision = weights.sum(axis=1) + 1
    offset = (weights * residuals).sum(axis=1) / precision
    squares = (weights * (residuals - offset[:, None]) ** 2).sum(axis=1) + offset**2
    return (squares + precision.log()) / 2 + (exists * errors.log()).sum(axis=1)


def spectrum_loss(outputs, is_white, noise, detail, is_camera, strata, own):
    """Return what the mistakes in the log-power cost, as ``spectrum.py`` explains."""
    areas, (weights, levels, gradients) = outputs.new_tensor(AREAS), strata.unbind(1)
    outputs = outputs.lerp((outputs @ areas)[:, None], is_white[:, None])
    power, own = outputs.clamp(max=15).exp()[:, None], own[:, None, None]
    noise, detail = (
        levels[..., None] * noise[:, None],
        gradients[..., None] * detail[:, None],
    )
    # No filter removes more than there is.
    total = (noise + DETAIL_SHARE * detail + own).maximum(power.detach())
    cost = ((power - noise) ** 2 / total @ areas * weights).sum(axis=1)
    cost = cost / ((noise + own) @ areas * weights).sum(axis=1)
    # This second term keeps the spectrum in shape at the lowest frequencies, which have
    # little area, but at which the denoiser's coarse scales work.
    least = total[:, 0].detach()
    hidden = 0.1 * least.min(axis=1, keepdims=True).values + 0.01 * least
    typical = noise[:, :3].mean(axis=1)
    drift = (outputs.logaddexp(hidden.log()) - (typical + hidden).log()).abs()
    # The root rewards precision, and the logs keep rare disasters from ruling the fit.
    precision, harm, drift = (cost + 1e-5).sqrt().log1p(), cost.log1p(), drift.mean(1)
    # A camera's noise is patchy, and a Wiener filter is a poor guide to its cost.
    return precision + (harm + 3.2 * drift).where(is_camera, 2.5 * harm + 0.15 * drift)


def train(rows: list, widths, loss, jitter, n_epochs: int, batch: int) -> list:
    """Fit a network to ``rows[0]``, and return each layer's weights and biases.

    The standardized inputs get Gaussian ``jitter``. Without it, the network learns the
    examples by heart, and is far too sure of itself on others.
    """
    import torch

    torch.manual_seed(1)
    torch.set_flush_denormal(True)
    sample = rows[0][::4].reshape(-1, rows[0].shape[-1])
    sample = sample[sample.any(axis=1)]
    center, scale = sample.mean(axis=0), 1.5 * sample.std(axis=0).clip(0.05, 1)
    inputs, *truths = map(torch.from_numpy, [(rows[0] - center) / scale, *rows[1:]])
    jitter = torch.tensor(jitter).float().expand(len(inputs))
    jitter = jitter.reshape(-1, *[1] * (inputs.ndim - 1))
    layers = list(map(torch.nn.Linear, [len(center), *widths], widths))
    network = torch.nn.Sequential(
        *[m for a in layers for m in (torch.nn.ReLU(), a)][1:]
    )
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.15, fused=True)
    n_batches = len(inputs) // batch
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 3e-3, n_epochs * n_batches, pct_start=0.1
    )
    for _ in trange(n_epochs, mininterval=30):
        for chosen in torch.randperm(len(inputs)).tensor_split(n_batches):
            optimizer.zero_grad()
            x, *others = (values[chosen] for values in (inputs, *truths))
            loss(
                network(x + jitter[chosen] * torch.randn_like(x)), *others
            ).mean().backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
            optimizer.step()
            schedule.step()
    arrays = [p.detach().numpy().T for p in network.parameters()]
    arrays[0] = (arrays[0] / scale[:, None]).astype(np.float16)
    arrays[1] = arrays[1] - center @ arrays[0]
    return [a.astype(np.float16) if a.ndim == 2 else a for a in arrays]


def fit_curve(inputs, target, exists) -> list[np.ndarray]:
    mirrored = transposed(inputs, 11 * N_BANDS), target, exists
    rows = list(
        map(np.concatenate, zip((inputs, target, exists), mirrored, strict=True))
    )
    return train(rows, (96, 64, 64, 2), curve_loss, 0.08, n_epochs=14, batch=32)


def fit_spectrum(inputs, noise, detail, strata, own) -> list[np.ndarray]:
    is_brightness, is_colour_difference = inputs[:, 21 * N_BANDS :][:, :2].T > 0
    is_compressed = noise @ AREAS > 1.001  # Only JPEG_FLOOR raises the mean above 1.
    is_camera = is_compressed & (is_brightness | is_colour_difference)
    noise[is_camera] *= CAMERA_FACTOR
    others = (
        strata,
        own * np.where(is_colour_difference, COLOUR_SHARE_OF_OWN, 1).astype("f"),
    )
    swapped = np.arange(noise.shape[1]).reshape(len(spectrum.KNOTS), -1).T.ravel()
    originals = inputs, inputs[:, -1], noise, detail, is_camera, *others
    mirrored = transposed(inputs, 21 * N_BANDS), inputs[:, -1]
    mirrored += noise[:, swapped], detail[:, swapped], is_camera, *others
    rows = list(map(np.concatenate, zip(originals, mirrored, strict=True)))
    # Cameras differ less than scenes do, so their examples need less jitter.
    jitter = np.where(np.tile(is_camera, 2), 0.12, 0.17)
    widths = 192, 192, 128, len(swapped)
    return train(rows, widths, spectrum_loss, jitter, N_EPOCHS, batch=256)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=["curve", "spectrum"])
    parser.add_argument("step", choices=["simulate", "fit"])
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--images", type=int, default=40_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.step == "simulate":
        data, output = options.paths
        np.savez(
            output, *make_rows(options.network, data, options.images, options.seed)
        )
    else:
        parts = zip(*(np.load(path).values() for path in options.paths), strict=True)
        fit = fit_curve if options.network == "curve" else fit_spectrum
        np.savez(FOLDER / f"{options.network}.npz", *fit(*map(np.concatenate, parts)))
