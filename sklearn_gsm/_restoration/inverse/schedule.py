"""The constants of the solver's iterations, which ``tools/tune_solver.py`` searches.

They were searched on small crops of photographs and on simulated specimens, with
simulated kernels, masks and noise. Errors and noise levels are in units of the
image's own noise.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._utils.types import Array
from ..patch.settings import Pass, Round, Settings

_SHIFTS = (0, 0), (1, 1), (0, 1), (1, 0)  # In turn, they give four grids of patches.
# The denoiser runs many times, so each run is a cheap one. Larger values than these
# gain little for their time.
_SIDE, _GROUP_SIZE, _RADIUS = 7, 24, 8


class Iteration(NamedTuple):
    """One step toward the data, and one run of the denoiser.

    Attributes
    ----------
    errors : ndarray of shape (n_channels,)
        The error that is assumed in the current estimate.
    penalties : ndarray of shape (n_channels,)
        The weight of the squared length of the step toward the data.
    sigma_factor : float
        The denoiser's noise level, relative to the error that the step leaves.
    dual_weight : float
        The share of the removed noise that is taken as the dual variable. At 0 the
        method is half-quadratic splitting, and at 1 it is ADMM.
    settings : Settings
        The denoiser's settings.
    axis : int
        The axis across which the denoiser slices a volume.
    """

    errors: Array
    penalties: Array
    sigma_factor: float
    dual_weight: float
    settings: Settings
    axis: int = 0


class Schedule(NamedTuple):
    """The tuned constants of one kind of problem.

    Attributes
    ----------
    n_local, n_nonlocal : int
        So many iterations denoise by one round of the local stage, and then so many by
        one round and one pass of the non-local stage.
    first_error, last_error : float
        The assumed error falls geometrically, from ``first_error`` times the scene's
        contrast to ``last_error`` times a Wiener filter's error.
    momentum : float
        The share of an iteration's change that is repeated before the next.
    nonlocal_sigma : float
        The noise level of the non-local pass, relative to that of the local round.
    dual_weight, sigma_factor : float
        See ``Iteration``.
    first_penalty, last_penalty : float
        The penalty times the squared error runs geometrically between these. It has no
        effect without blur.
    min_first_penalty : float
        The first guess is far off beyond the border and at missing pixels. A step with
        a smaller penalty than this would turn those errors into ringing.
    final_penalty, final_sigma_factor : float
        The constants of one more iteration, with the whole denoiser and no dual
        variable. At 0 there is none.
    n_components : int
        How many of the prior's components share in a patch's posterior mean.
    axes : tuple of int
        The iterations slice a volume across these axes in turn.
    """

    n_local: int
    n_nonlocal: int
    first_error: float
    last_error: float
    momentum: float
    dual_weight: float
    nonlocal_sigma: float
    sigma_factor: float = 1
    first_penalty: float = 1
    last_penalty: float = 1
    min_first_penalty: float = 0
    final_penalty: float = 0
    final_sigma_factor: float = 0
    n_components: int = 2
    axes: tuple[int, ...] = (0,)

    def iterations(self, contrasts: Array, errors: Array) -> Iterator[Iteration]:
        """Yield the iterations, given each channel's contrast and Wiener error."""
        n = self.n_local + self.n_nonlocal
        last = self.last_error * errors
        levels = np.geomspace(np.maximum(self.first_error * contrasts, last), last, n)
        penalties = np.geomspace(
            np.maximum(self.first_penalty / levels[0] ** 2, self.min_first_penalty),
            self.last_penalty / last**2,
            n,
        )
        axes = np.resize(self.axes, n).tolist()
        for k, axis in enumerate(axes):
            settings = self._settings(axes[:k].count(axis), k >= self.n_local)
            weights = self.sigma_factor, self.dual_weight
            yield Iteration(levels[k], penalties[k], *weights, settings, axis)
        if self.final_sigma_factor:
            penalties = self.final_penalty / last**2
            yield Iteration(last, penalties, self.final_sigma_factor, 0, Settings())

    def _settings(self, k: int, is_nonlocal: bool) -> Settings:
        """Return the settings of the k-th run across an axis, with its own grids."""
        rounds = (Round(1, 1, 1, _SHIFTS[k % len(_SHIFTS)], self.n_components),)
        shift = k * (_SIDE // 2) % _SIDE
        one_pass = Pass(
            1, 0, self.nonlocal_sigma, 1, _SIDE, _GROUP_SIZE, shift, _RADIUS
        )
        passes = (one_pass,) * is_nonlocal
        return Settings(rounds, passes, passes, n_scales=1)


DEBLURRING = Schedule(
    n_local=10,
    n_nonlocal=2,
    first_error=1.3,
    last_error=0.49,
    momentum=0.65,
    dual_weight=0.2,
    nonlocal_sigma=1.2,
    sigma_factor=1.13,
    first_penalty=1.3,
    last_penalty=0.065,
    min_first_penalty=0.02,
    final_penalty=0.19,
    final_sigma_factor=0.88,
)
INPAINTING = Schedule(
    n_local=10,
    n_nonlocal=6,
    first_error=1.1,
    last_error=0.14,
    momentum=0.72,
    dual_weight=0.65,
    nonlocal_sigma=1.5,
)
# A volume's error can't be predicted, so both levels are relative to its contrast.
VOLUMES = Schedule(
    n_local=11,
    n_nonlocal=1,
    first_error=1.15,
    last_error=0.95,
    momentum=0.8,
    dual_weight=0.15,
    nonlocal_sigma=2.2,
    sigma_factor=0.28,
    first_penalty=0.26,
    last_penalty=1.7,
    n_components=1,
    axes=(1, 0, 2, 0),
)
