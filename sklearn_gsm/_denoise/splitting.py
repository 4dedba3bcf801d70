"""Denoising under a prior of patches, by half-quadratic splitting (Zoran and Weiss, 2011).

Each round denoises a grid of the current estimate's patches, as if their noise were
ever weaker, and then pulls their average back toward the noisy image.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._gsm.noisy import NoisyMixture, signals_of
from .._parallel import map_threads
from .._typing import Array
from .patches import cosine_basis
from .prior import PatchPrior

STRIDE = 4
SHIFTS = [(0, 0), (2, 2), (0, 2), (2, 0), (1, 1), (3, 3), (1, 3), (3, 1)]
P = dict(t0=1,a=.5,r=.55,t=.5,q=.75,gain=1,avg=0.3,mom=0.0,n=6)
NEGLIGIBLE=0.2
_PATCHES_AT_ONCE = 4096


class PatchDenoiser:
    """Denoises tiles of one channel that has unit noise and this contrast."""

    def __init__(self, prior: PatchPrior, contrast: float, n_jobs: int | None) -> None:
        self.side, self.n_jobs = prior.side, n_jobs
        self.models = [NoisyMixture(prior._diagonals, contrast*P['gain'], s, np.float32, NEGLIGIBLE) for s in [P['t0'],*(P['t']*P['q']**i for i in range(P['n']-1))]]
        self.basis = cosine_basis(self.side).astype(np.float32)

    def __call__(self, noisy: Array) -> Array:
        cleaned = last = noisy
        for i, model in enumerate(self.models):
            base = cleaned + P['mom']*(cleaned-last) if i>1 else cleaned
            estimate = base + (noisy - base) * P['a']*P['r']**(i-1)
            last, cleaned = cleaned, estimate - self._noise(estimate, model, SHIFTS[i])
        return cleaned + P['avg']*(last-cleaned)

    def _noise(
        self, image: Array, model: NoisyMixture, shift: tuple[int, int]
    ) -> Array:
        """Average, at each pixel, the noise that the patches over it find."""
        side = self.side
        margins = [(side - STRIDE + each, side - 1) for each in shift]
        padded = np.pad(image, margins, "symmetric")
        windows = sliding_window_view(padded, (side, side))[::STRIDE, ::STRIDE]
        height, width = windows.shape[:2]
        found = np.empty((side, side, height, width), np.float32)

        def work(strip: slice) -> None:
            patches = windows[strip].reshape(-1, side**2)
            columns = self.basis @ (patches - patches[:, :1]).astype(np.float32).T
            noise = self.basis.T @ (columns - model.posterior_mean(columns))
            found[:, :, strip] = noise.reshape(side, side, -1, width)

        n_strips = 2 * -(-height * width // (2 * _PATCHES_AT_ONCE))
        ends = np.unique(np.linspace(0, height, n_strips + 1).astype(int))
        list(map_threads(work, list(map(slice, ends[:-1], ends[1:])), self.n_jobs))
        total, count = np.zeros((2, *padded.shape), np.float32)
        for y, x in np.ndindex(side, side):
            place = np.s_[
                y : y + STRIDE * height : STRIDE, x : x + STRIDE * width : STRIDE
            ]
            total[place] += WINDOW[y, x] * found[y, x]
            count[place] += WINDOW[y, x]
        inside = tuple(slice(before, -after) for before, after in margins)
        return total[inside] / count[inside]


LAST = 1 / 33
WINDOW = np.outer(np.kaiser(8,2),np.kaiser(8,2)).astype('f4')
