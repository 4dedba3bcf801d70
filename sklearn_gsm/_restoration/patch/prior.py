"""A prior of image patches, as a value that can be learned, saved and passed around.

The prior is a ``GSMDensity`` mixture, fitted to the cosine coefficients of patches that
were divided by their image's contrast. Each component's distribution of the multiplier
is then reduced to 16 values, because denoising takes time for each one.
"""

import functools
import os
import zlib
from dataclasses import dataclass
from importlib.resources import as_file, files
from math import ceil, isqrt
from typing import IO, Self, cast
from zipfile import BadZipFile

import numpy as np
from numpy.lib.npyio import NpzFile
from numpy.lib.stride_tricks import sliding_window_view

from ..._gsm.density import GSMDensity
from ..._gsm.model.wiener import DiscreteGSM
from ..._gsm.priors.nonparametric import NonparametricPrior
from ..._io.images import (
    check_channel,
    check_images,
    check_size,
    image_name,
    read_luminance,
    refuse_no_data,
)
from ..._utils.types import Array, Images, RandomStateLike
from ..._utils.validation import check_count, draw_seed
from ..patches import cosine_coefficients, rms_contrast

_FORMAT = 1  # This is the version of the files that `save` writes.
_LOG_Z2 = np.linspace(-12, 0, 16)  # Saved files rely on this grid, so it is fixed.
_JITTER = 0.04  # Training patches get this much noise, to hide the pixels' rounding.


@dataclass(frozen=True, eq=False, repr=False)
class PatchPrior:
    """A mixture of GSMs on mean-free patches, for :class:`GSMDenoiser`.

    Make one with :meth:`from_images` or :meth:`load`. It can't be changed, and
    survives ``clone``. It describes images of unit contrast, so it suits any units.

    Parameters
    ----------
    roots : ndarray of shape (n_components, side**2 - 1, side**2 - 1)
        The Cholesky factors of the scatters of the patches' cosine coefficients.
    weights : ndarray of shape (n_components, 16)
        The joint probability of each component and each of 16 multipliers, whose
        ``log z**2`` are evenly spaced from -12 to 0.

    See Also
    --------
    GSMDenoiser : Denoises images under this prior.
    GSMDensity : The mixture that is fitted to the patches.

    References
    ----------
    D. Zoran and Y. Weiss, "From learning models of natural image patches to whole
    image restoration", ICCV, 2011.

    Examples
    --------
    >>> from sklearn_gsm import GSMDenoiser, PatchPrior, datasets
    >>> clean = datasets.load_sample_photos()[:2]
    >>> prior = PatchPrior.from_images(clean, n_components=4, side=5, n_patches=5000)
    >>> GSMDenoiser(prior=prior)
    GSMDenoiser(prior=PatchPrior(<4 components of 5x5 patches>))
    """

    roots: Array
    weights: Array

    def __post_init__(self) -> None:
        for name in ("roots", "weights"):
            values = np.array(getattr(self, name), np.float32, ndmin=2)
            values.flags.writeable = False
            object.__setattr__(self, name, values)
        n, d = len(self.roots), self.side**2 - 1
        if self.roots.shape != (n, d, d) or self.weights.shape != (n, len(_LOG_Z2)):
            raise ValueError(f"roots must have shape {n, d, d}, and weights {n, 16}.")
        if self.side < 2 or not (np.isfinite(self.roots).all() and self.roots.any()):
            raise ValueError(
                "roots must be finite and not all zero, for 2x2 patches or more."
            )
        is_valid = np.isfinite(self.weights) & (self.weights >= 0)
        if not (is_valid.all() and self.weights.any()):
            raise ValueError("weights must be finite, non-negative and not all zero.")

    def __repr__(self) -> str:
        size = f"{len(self.roots)} components of {self.side}x{self.side} patches"
        return f"PatchPrior(<{size}>)"

    def __reduce__(self) -> tuple[type[Self], tuple[Array, Array]]:
        """Copy and unpickle through the constructor, which makes arrays read-only."""
        return type(self), (self.roots, self.weights)

    @property
    def side(self) -> int:
        """The side of a patch, in pixels."""
        return isqrt(self.roots.shape[1] + 1)

    @classmethod
    def from_images(
        cls,
        images: Images,
        n_components: int = 32,
        side: int = 8,
        n_patches: int = 200_000,
        *,
        channel: int | None = None,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: bool = False,
    ) -> Self:
        """Learn a prior from *clean* images.

        Parameters
        ----------
        images : sequence of images
            Arrays of shape (height, width[, channels]), Pillow images or paths.
        n_components : int, default=32
            The number of GSMs in the mixture. Denoising takes longer with more.
        side : int, default=8
            The side of a patch in pixels, at least 4.
        n_patches : int, default=200_000
            The number of training patches. Each image gives an equal number, or all
            that it has.
        channel : int, default=None
            The index of the channel to use. If None, the images must be grey or RGB,
            and colour is reduced to its luminance.
        n_jobs : int, default=None
            The number of threads that fit the mixture.
        random_state : int or RandomState, default=None
            Seeds the choice of patches and the fit.
        verbose : bool, default=False
            Whether to show a progress bar.

        Returns
        -------
        PatchPrior
            The prior, to pass to :class:`GSMDenoiser`.
        """
        check_channel(channel)
        check_count(side, "side", 4)
        check_count(n_patches, "n_patches")
        rng = np.random.default_rng(draw_seed(random_state))
        model = GSMDensity(
            n_components=n_components,
            assume_centered=True,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        ).fit(_training_rows(images, channel, side, n_patches, rng))
        priors = cast(list[NonparametricPrior], model.priors_)
        offsets, weights = zip(*map(_coarsen, priors), strict=True)
        scatters = model.scatters_ * np.exp(offsets)[:, None, None]
        return cls(np.linalg.cholesky(scatters), model.weights_[:, None] * weights)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the prior as plain arrays, which later versions can read.

        Parameters
        ----------
        path : str or path-like
            The file to write, in NumPy's ``.npz`` format. No suffix is added.
        """
        lower = self.roots[:, *np.tril_indices(self.roots.shape[1])]
        with open(os.path.expanduser(path), "wb") as file:
            np.savez_compressed(file, format=_FORMAT, lower=lower, weights=self.weights)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a prior from a file.

        Parameters
        ----------
        path : str or path-like
            A file that :meth:`save` wrote.

        Returns
        -------
        PatchPrior
            The saved prior.
        """
        try:
            with open(os.path.expanduser(path), "rb") as file:
                return cls(*_read_arrays(file))
        except (BadZipFile, TypeError, ValueError, zlib.error) as error:
            raise ValueError(
                f"{path} is not a patch prior that this version can read: {error}"
            ) from error

    @functools.cached_property
    def _components(self) -> list[DiscreteGSM]:
        """The components that have any weight."""
        d, components = self.roots.shape[1], []
        for root, weights in zip(self.roots.astype(float), self.weights, strict=True):
            if weights.any():
                with np.errstate(divide="ignore"):
                    log_weights = np.log(weights)
                gsm = DiscreteGSM(np.zeros(d), root @ root.T, _LOG_Z2, log_weights)
                components.append(gsm)
        return components


@functools.cache
def default_prior() -> PatchPrior:
    """Return the prior of photographs that ``tools/train_patch_prior.py`` made."""
    with as_file(files(__package__) / "photographs.npz") as path:
        return PatchPrior.load(path)


def _read_arrays(file: IO[bytes]) -> tuple[Array, Array]:
    """Return the roots and the weights from a file that ``PatchPrior.save`` wrote."""
    with NpzFile(file) as arrays:
        if not np.array_equal(arrays.get("format", 0), _FORMAT):
            raise ValueError(f"its format must be {_FORMAT}.")
        if not {"lower", "weights"} <= set(arrays):
            raise ValueError("it must hold the arrays lower and weights.")
        lower, weights = arrays["lower"], arrays["weights"]
    d = isqrt(2 * lower.shape[1]) if lower.ndim == 2 else 0
    if lower.shape[1:] != (d * (d + 1) // 2,):
        raise ValueError(f"lower must hold a triangle in each row; got {lower.shape}.")
    roots = np.zeros((len(lower), d, d))
    roots[:, *np.tril_indices(d)] = lower
    return roots, weights


def _training_rows(
    images: Images,
    channel: int | None,
    side: int,
    n_patches: int,
    rng: np.random.Generator,
) -> Array:
    """Draw an equal number of patches from each image, without replacement.

    Return their cosine coefficients over their image's contrast, plus a little noise,
    with shape (n_rows, side**2 - 1). Without the noise, components would be spent on
    the patterns that rounding leaves in flat regions. With more, they would be blurred.
    """
    images, rows = check_images(images), []
    for index, image in enumerate(images):
        name = image_name(image, index)
        pixels = read_luminance(image, name, channel).astype(np.float64)
        check_size(pixels.shape, side, name, "a patch needs")
        refuse_no_data(pixels, name)
        windows = sliding_window_view(pixels, (side, side))
        n_windows = windows.shape[0] * windows.shape[1]
        n_drawn = min(ceil(n_patches / len(images)), n_windows)
        y, x = divmod(rng.choice(n_windows, n_drawn, replace=False), windows.shape[1])
        scaled = cosine_coefficients(windows[y, x]) / (rms_contrast(pixels, side) or 1)
        rows.append(scaled + rng.normal(0, _JITTER, scaled.shape))
    return np.concatenate(rows)


def _coarsen(prior: NonparametricPrior) -> tuple[float, Array]:
    """Approximate a prior of ``log z**2`` on the grid ``_LOG_Z2 + offset``.

    Return the offset and the 16 weights. The grid ends two steps, or 1.6, above the
    prior's 99.9th percentile. Each of the prior's weights is divided between the two
    nearest grid points, by linear interpolation. A floor of 1e-6 keeps every multiplier
    possible.
    """
    offset = prior.log_z2[np.searchsorted(np.cumsum(prior.weights), 0.999)] + 1.6
    hats = [np.interp(prior.log_z2 - offset, _LOG_Z2, unit) for unit in np.eye(16)]
    return offset, np.maximum([hat @ prior.weights for hat in hats], 1e-6)
