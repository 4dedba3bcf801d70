"""Combinations of an image's channels whose noise is uncorrelated.

The noise is first whitened across the channels. Any rotation then keeps it white, and
one that gathers the detail in one component lets a method smooth the others much more.
Red, green and blue are rotated to opponent colours: brightness and two colour
differences. Other channels, and colours that this suits badly, are rotated to the
principal axes of their detail. Channels that show unrelated things, such as two dyes,
aren't rotated, because that would overlay them. ``are_joint`` says which channels may
be combined at all.
"""

from typing import Literal, NamedTuple

import numpy as np

from .._utils.types import Array

JointChannels = bool | Literal["auto"]

_OPPONENT = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
# Where noise hides the detail, the comparison of rotations is a matter of chance. So
# principal axes must win by a margin, and opponent colours may lose by one, in nats.
_MARGIN_OF_PRINCIPAL, _MARGIN_OF_WHITE_COLOUR, _MARGIN_OF_COLOUR = 0.005, 0.02, 0.05


class Components(NamedTuple):
    """The matrix that maps channels to components, and whether they are opponent."""

    analysis: Array
    is_opponent: bool


def are_joint(joint: JointChannels, variances: Array, is_common: bool) -> bool:
    """Tell whether channels may borrow from each other.

    "auto" lets only the three colours of a picture do so. Channels that counted photons
    are told from those by their noise: it rises with the intensity, and isn't common to
    them as a colour camera's is. ``variances`` has each channel's curve in a row.
    """
    if joint != "auto":
        return bool(joint)
    n_rising = np.sum(variances[:, -1] > variances[:, 0])
    return len(variances) == 3 and (is_common or bool(n_rising < 2))


def choose_components(
    covariance: Array, details: Array, grey: Array, is_white: bool
) -> Components:
    """Choose components in which the noise has the identity as its covariance.

    A rotation is judged by the likelihood of independent Laplace components, which
    falls with the product of their mean absolute values.

    Parameters
    ----------
    covariance : ndarray of shape (n_channels, n_channels)
        The covariance of the noise.
    details : ndarray of shape (n_channels, n_coefficients)
        Cosine coefficients of the noisy channels. There may be none.
    grey : ndarray of shape (n_channels,)
        The direction in which the channels change with brightness alone.
    is_white : bool
        Whether the noise is known to be white. If it isn't, a camera has probably given
        brightness and colour different spectra, which principal axes would mix.
    """
    variances, axes = np.linalg.eigh(covariance)
    whitening = axes / np.sqrt(np.maximum(variances, 1e-6 * variances[-1])) @ axes.T
    whitened = whitening @ details
    rotations = [np.eye(len(axes)), np.linalg.eigh(whitened @ whitened.T)[1].T[::-1]]
    margins = [0, _MARGIN_OF_PRINCIPAL]
    if len(axes) == 3:
        # The differences stay blind to grey, and brightness is uncorrelated with them.
        directions, triangle = np.linalg.qr(whitening @ (_OPPONENT * grey).T)
        rotations.append((directions * np.sign(np.diag(triangle))).T)
        margins = [0, _MARGIN_OF_PRINCIPAL, -_MARGIN_OF_WHITE_COLOUR]
        if not is_white:
            margins = [0, np.inf, -_MARGIN_OF_COLOUR]
    sizes = np.abs(np.array(rotations) @ whitened).sum(axis=2) + np.finfo(float).tiny
    best = int(np.argmin(np.log(sizes).sum(axis=1) + margins))
    return Components(rotations[best] @ whitening, best == 2)
