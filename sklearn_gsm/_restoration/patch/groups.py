"""The non-local stage: Wiener filters that are learned from groups of similar patches.

This follows the second step of non-local Bayes (Lebrun, Buades and Morel, 2013). Block
matching groups each reference patch with its nearest neighbours. The group is taken to
be a Gaussian sample, whose covariance is estimated from a pilot, an image that is
already denoised. Its patches are Wiener-filtered, and then averaged into the image.

As in WNNM (Gu, Zhang, Zuo and Feng, 2014), there are several passes, and each filters
the current estimate plus a multiple of the residual ``noisy - estimate``. Here the
pilot has its own multiple of the residual, and the multiples may be negative.

With the pilot's centred patches in the rows of ``X``, and the data's in those of ``Y``,
the filtered rows are::

    Y (X' X + ridge I)^-1 X' X  =  Y X' (X X' + ridge I)^-1 X

The second form is used, because a group has fewer patches than a patch has pixels.
Channels that are denoised jointly lie side by side in the rows.

Correlated noise is first whitened, by filtering the whole image. Whitening each patch
by its covariance would leave the noise that neighbouring patches share, and block
matching would group them by it.
"""

from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.ndimage import correlate1d, uniform_filter

from ..._utils.parallel import map_threads
from ..._utils.types import Array
from ..patches import Layout
from .matching import Span, match, spans
from .settings import Pass, Settings
from .spectrum import Spectrum, filtered

# A thread takes the references in a square of this side. Its groups then stay in the
# cache, and are enough to outweigh the cost of NumPy's calls.
_BLOCK_SIDE = 128
# The inverse is reliable while the ridge is at least the Gram matrix's trace times this
# power of the machine's precision. Where that fails in float32, float64 is used.
_PRECISION_POWER = 2 / 3
# A group's mean counts as this many unfiltered coordinates in the group's weight.
_MEAN_NOISE = 0.3
# Block matching sees the estimate plus this much of the residual, which holds the
# detail that the estimate has lost.
_MATCH_WEIGHT = 0.15
_WINDOW_SIDE = 15  # Local variances are taken over about two patches.
_MAX_UNSPLIT = 12  # Products of smaller matrices cost more in overhead than they save.


class NonlocalStage(NamedTuple):
    """Refines an estimate of channels and frames that have structure in common.

    Images have shape (n_channels, n_frames, height, width).
    """

    settings: Settings
    n_jobs: int | None = None

    def denoise(self, noisy: Array, estimate: Array, spectra: list[Spectrum]) -> Array:
        """Whiten each channel's noise, make the passes, and undo the whitening.

        Only the change to the estimate is filtered back. It is damped at the noisiest
        frequencies, which are wider than a patch and are left to the local stage.
        """
        settings = self.settings
        powers = [s.power.clip(settings.min_power) for s in spectra]
        whitening = [power**-0.5 for power in powers]
        noisy, start = (_filter_channels(x, whitening) for x in (noisy, estimate))
        refined, is_alone = start, noisy.shape[1] == 1
        for step in settings.passes if is_alone else settings.sequence_passes:
            refined = self.refine(noisy, refined, step)
        change = _shrink(refined - start, start, settings)
        coloring = [power.clip(max=settings.max_power) ** 0.5 for power in powers]
        return estimate + _filter_channels(change, coloring)

    def refine(self, noisy: Array, estimate: Array, step: Pass) -> Array:
        """Make one pass, in white noise. An image smaller than a patch is unchanged."""
        if min(noisy.shape[2:]) < step.side:
            return estimate
        grids = [_references(length, step) for length in noisy.shape[2:]]
        runs = (spans(grid, _BLOCK_SIDE, step.side, step.radius) for grid in grids)
        blocks = list(product(*runs))
        work = partial(self._sum_changes, noisy, estimate, step)
        sums = np.zeros((len(noisy) + 1, *noisy.shape[1:]), np.float32)
        by_block = map_threads(work, blocks, self.n_jobs)
        for (down, across), terms in zip(blocks, by_block, strict=True):
            sums[..., down.pixels, across.pixels] += terms
        return estimate + step.step_size * (sums[:-1] / sums[-1])

    def _sum_changes(
        self, noisy: Array, estimate: Array, step: Pass, block: tuple[Span, ...]
    ) -> Array:
        """Add up a block's filtered patches less the estimate, and their weights."""
        down, across = block
        estimate = estimate[..., down.pixels, across.pixels]
        residual = noisy[..., down.pixels, across.pixels] - estimate
        layout = Layout(estimate.shape[1:], step.side)
        guide = estimate + _MATCH_WEIGHT * residual
        groups = match(
            guide, down.starts, across.starts, step.side, step.radius, step.group_size
        )
        pilot, data = (
            [rows[groups] for rows in layout.patches(estimate + weight * residual)]
            for weight in (step.pilot_weight, step.data_weight)
        )
        noise, weights = group_noise(pilot, data, step.sigma)
        sums = layout.add_up(noise, groups, weights, self.settings.kaiser_beta)
        sums[:-1] = step.data_weight * residual * sums[-1] - sums[:-1]
        return sums


def _shrink(change: Array, start: Array, settings: Settings) -> Array:
    """Shrink the passes' change by Wiener gains, where it or the detail is weak.

    In smooth regions the passes have nothing to add, and their small change is noise.
    Detail in any of the channels counts for all of them.
    """
    detail = start - uniform_filter(start, (1, 1, 3, 3))
    own, near = local_mean(change**2), local_mean(np.sum(detail**2, axis=0))
    gain = own / (own + settings.change_variance)
    return change * gain * near / (near + settings.detail_variance)


def local_mean(squares: Array) -> Array:
    """Average values that aren't negative over a window, along the last two axes."""
    # Sums of each window keep their precision beside huge values. Running sums don't.
    window = np.full(_WINDOW_SIDE, 1 / _WINDOW_SIDE)
    return correlate1d(correlate1d(squares, window, axis=-1), window, axis=-2)


def _filter_channels(images: Array, responses: list[Array]) -> Array:
    """Filter each channel by its frequency response, unless that is one number."""
    pairs = zip(images, responses, strict=True)
    return np.array([filtered(x, gains) if gains.size > 1 else x for x, gains in pairs])


def _references(length: int, step: Pass) -> Array:
    """Return the first pixels of references that cover an axis, one side apart."""
    starts = np.arange(-step.shift, length, step.side)
    return np.unique(starts.clip(0, length - step.side))


def group_noise(
    pilot: list[Array], data: list[Array], sigma: float
) -> tuple[list[Array], Array]:
    """Return what the Wiener filters remove from groups, and the groups' weights.

    The lists are by channel. Their arrays have shape (n_groups, group_size, side**2),
    and are overwritten. A group's weight, of shape (n_groups, 1), is the inverse of the
    noise that its filter and its mean let through, as in BM3D (Dabov et al., 2007).
    """
    _, size, n_pixels = pilot[0].shape
    averaging = np.full((1, size), 1 / size, np.float32)
    for patches in (*pilot, *data):
        patches -= averaging @ patches
    X, Y = (np.concatenate(x, axis=2) if len(x) > 1 else x[0] for x in (pilot, data))
    # The eigenvalues that noise gives a Gram matrix grow with both of its dimensions.
    ridge = sigma**2 * (size + len(pilot) * n_pixels) / 2
    gram = X @ X.mT
    if _least_ridge(gram).max() > ridge:
        X, Y = X.astype(float), Y.astype(float)
        gram = X @ X.mT
    ridges = np.maximum(ridge, _least_ridge(gram))
    np.einsum("gii->gi", gram)[:] += ridges
    root = inverse_cholesky(gram)
    inverse = root.mT.copy() @ root
    coefficients = (Y @ X.mT @ inverse).astype(np.float32, copy=False)
    for patches, noise in zip(pilot, data, strict=True):
        noise -= coefficients @ patches
        if ridges.max() > 1.01 * ridge:
            # A larger ridge would remove signal, so these groups are filtered less.
            noise *= (ridge / ridges)[..., None]
    # This matrix has the filter's eigenvalues.
    gains = np.eye(size, dtype=inverse.dtype) - ridge * inverse
    weights = 1 / (_MEAN_NOISE + np.einsum("gij,gij->g", gains, gains))
    return data, weights[:, None].astype(np.float32)


def _least_ridge(gram: Array) -> Array:
    """Return the least ridge that rounding can't swamp, with shape (n_groups, 1)."""
    traces = np.einsum("gii->g", gram)[:, None]
    return np.finfo(gram.dtype).eps ** _PRECISION_POWER * traces


def inverse_cholesky(matrices: Array) -> Array:
    """Return the lower triangular ``R`` with ``R.T @ R = inv(A)``, for each ``A``.

    NumPy inverts a stack one matrix at a time, and always in float64. Halving the
    matrices turns most of the work into products of stacks, which are several times as
    fast. The recursion is that of the block Cholesky factorization, so it is as stable.
    """
    n = matrices.shape[-1]
    if n <= _MAX_UNSPLIT:
        return _eliminate(matrices)
    head, tail, root = slice(n // 2), slice(n // 2, n), np.zeros_like(matrices)
    root[:, head, head] = first = inverse_cholesky(matrices[:, head, head])
    upper = first @ matrices[:, head, tail]
    lower = np.ascontiguousarray(upper.mT)
    schur_complement = matrices[:, tail, tail] - lower @ upper
    root[:, tail, tail] = second = inverse_cholesky(schur_complement)
    root[:, tail, head] = second @ (-lower @ first)
    return root


def _eliminate(matrices: Array) -> Array:
    """Reduce ``[A, I]`` to ``[L.T, inv(L)]`` by Gaussian elimination.

    The stack's axis is moved last, so that each step works on long contiguous runs.
    """
    n = matrices.shape[-1]
    rows = np.zeros((n, 2 * n, len(matrices)), matrices.dtype)
    rows[:, :n] = matrices.transpose(1, 2, 0)
    rows[range(n), range(n, 2 * n)] = 1
    for i in range(n):
        active = slice(i + 1, n + i + 1)
        rows[i, active] /= np.sqrt(rows[i, i])
        rows[i + 1 :, active] -= rows[i, i + 1 : n, None] * rows[i, active]
    return np.ascontiguousarray(rows[:, n:].transpose(2, 0, 1))
