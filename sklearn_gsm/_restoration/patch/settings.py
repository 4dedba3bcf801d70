"""The constants of the patch method, which ``tools/tune_denoiser.py`` searches.

Each was searched on images with simulated noise. The shipped values are rounded, and
were kept where a further search gained little on other images.
"""

from typing import NamedTuple


class Round(NamedTuple):
    """One round of half-quadratic splitting.

    Attributes
    ----------
    data_weight : float
        The weight of the noisy image in its mean with the current estimate.
    sigma : float
        The noise level that is assumed in that mean, relative to the noisy image's.
    step_size : float
        How far the estimate moves toward the average of the denoised patches.
    shift : tuple of int
        The vertical and horizontal offset of the grid of patches, in half strides.
    n_components : int
        How many of the prior's components share in each patch's posterior mean.
    """

    data_weight: float
    sigma: float
    step_size: float
    shift: tuple[int, int]
    n_components: int = 3


class Pass(NamedTuple):
    """One pass of the non-local stage.

    Attributes
    ----------
    data_weight : float
        The multiple of the residual that is added to the estimate before filtering.
    pilot_weight : float
        The multiple that is added to make the pilot, which gives the covariances. A
        negative one offsets the noise that an earlier pass let into the estimate.
    sigma : float
        The noise level that the filters assume, relative to the noisy image's.
    step_size : float
        How far the estimate moves toward the average of the filtered patches.
    side : int
        The side of a patch, which is also the distance between reference patches.
    group_size : int
        The number of patches in a group.
    shift : int
        The offset of the grid of reference patches, in pixels.
    radius : int
        The search covers at least this many pixels in each direction.
    """

    data_weight: float
    pilot_weight: float
    sigma: float
    step_size: float
    side: int
    group_size: int
    shift: int = 0
    radius: int = 12


class Settings(NamedTuple):
    """All the tuned constants.

    Attributes
    ----------
    rounds : tuple of Round
        The local stage's schedule, at each scale.
    passes, sequence_passes : tuple of Pass
        The non-local stage's schedule for one frame, and for frames of one scene.
    contrast_factor : float
        The prior is scaled to the image's contrast times this factor.
    kaiser_beta : float
        The shape of the Kaiser window that weights a patch's pixels in an average. At 0
        it is flat, and higher values favour the patch's centre.
    crossover : float
        The frequency at which the weight of a half-size image has fallen to ``1 / e``,
        as a fraction of that image's highest frequency.
    change_variance : float
        The variance of the non-local stage's change where it only adds noise.
    detail_variance : float
        The variance of an image's finest detail at which that change is halved.
    motion_variance : float
        The variance between denoised frames at which they get as much weight as the
        denoised mean of the frames.
    min_power, max_power : float
        The non-local stage whitens the noise's spectrum as if it were at least
        ``min_power``, and damps its changes where it is over ``max_power``.
    n_scales : int
        The number of sizes at which the local stage runs, the image's own included.
    """

    rounds: tuple[Round, ...] = (
        Round(1.00, 0.83, 1.00, shift=(0, 0)),
        Round(0.49, 0.52, 1.00, shift=(1, 1)),
        Round(0.17, 0.46, 1.00, shift=(0, 1)),
        Round(0.06, 0.40, 0.72, shift=(1, 0)),
    )
    passes: tuple[Pass, ...] = (
        Pass(0.88, 0.43, 0.48, 1.00, side=7, group_size=32),
        Pass(-0.41, -0.78, 0.42, 1.43, side=8, group_size=24, shift=4),
        Pass(0.09, 0.16, 0.50, 1.06, side=6, group_size=24),
    )
    sequence_passes: tuple[Pass, ...] = (
        Pass(0.87, 0.59, 0.56, 1.35, side=12, group_size=24, radius=8),
        Pass(-0.60, -1.50, 0.62, 1.48, side=11, group_size=24, shift=5, radius=8),
        Pass(0.10, -0.25, 0.57, 1.04, side=12, group_size=6, shift=3, radius=8),
        Pass(0.00, 0.11, 0.43, 1.26, side=7, group_size=24, radius=8),
    )
    contrast_factor: float = 1.4
    kaiser_beta: float = 2.0
    crossover: float = 0.48
    change_variance: float = 0.003
    detail_variance: float = 0.001
    motion_variance: float = 0.027
    min_power: float = 0.11
    max_power: float = 12.0
    n_scales: int = 3
