"""The cascade as a hidden Markov tree, and the upward-downward algorithm.

The likelihood of a tree is an integral over one multiplier for each node. Restricting
the multipliers to a grid of ``States`` turns it into a sum, and the cascade into a
hidden Markov tree.

Each coefficient has four children: the 2 x 2 block at the same place in the next finer
subband of its orientation. The coefficients of the coarsest level are the roots.

An array of trees has shape (n_trees, n_nodes). A row holds one tree's levels from the
root down, and the four children of a node are adjacent. NaN marks a node beyond the
edge of its subband.

The upward-downward algorithm is the forward-backward one of hidden Markov chains, on a
tree (Crouse, Nowak and Baraniuk, 1998). Write ``A[i, j]`` for the probability of a
child's state ``j`` given its parent's state ``i``. The upward pass goes from the leaves
to the root::

    beta_s[j]    = p(y(s) | j) * product over the children c of message_c[j]
    message_s[i] = sum over j of A[i, j] beta_s[j]

These are the likelihoods of the subtree at ``s``, given its own state and given its
parent's. The downward pass then gives the posterior probabilities of the states::

    ratio_s[i]                      = posterior_parent[i] / message_s[i]
    P(parent in i, s in j | all y)  = ratio_s[i] A[i, j] beta_s[j]
    posterior_s[j]                  = the sum of that over i

Each quantity is an array of shape (n_states, n_nodes) for all nodes of one level, tree
after tree. A level thus costs one matrix product, and time is linear in the nodes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple, Self

import numpy as np
from scipy.special import gammainccinv, ive, log_softmax
from sklearn.base import BaseEstimator

from .._likelihood.base import in_image_order
from .._utils.types import Array, Shape
from .._wavelets.orthonormal import Details, decompose, to_pixel_map
from .autoregression import Bands

# Larger blocks need fewer NumPy calls, but their arrays no longer fit in the cache.
_NODES_PER_BLOCK = 4096
# These floors, relative to a node's likeliest state, keep products from underflowing.
_MIN_LOG_EMISSION = -200
_MIN_BETA = 1e-100


def level_slices(n_levels: int) -> list[slice]:
    """Return the columns that hold each level, from the finest level to the root.

    The levels above depth ``n`` have ``1 + 4 + ... + 4**(n - 1)`` nodes.
    """
    return [slice(4**n // 3, 4 ** (n + 1) // 3) for n in reversed(range(n_levels))]


def node_gains(gains: Array) -> Array:
    """Expand one gain for each level, from fine to coarse, to one for each node."""
    return gains[::-1].repeat(4 ** np.arange(len(gains)))


class States(NamedTuple):
    """The grid ``z`` of multipliers, and the log-probability of each at a root.

    Both have shape (n_states,). ``shape`` is the gamma index of ``z**2``.
    """

    shape: float
    z: Array
    log_weights: Array

    @classmethod
    def grid(cls, shape: float, n_states: int) -> Self:
        """Place the states by the midpoint rule in ``t``, where ``z = z_max t**power``.

        The density of ``t`` is proportional to
        ``t**(2 shape power - 1) exp(-shape z**2)``. The power crowds the states toward
        zero so that this vanishes at least like ``t**2``, which keeps the rule accurate
        there. ``z_max`` leaves a probability of 1e-22 beyond the grid: a longer grid
        would cover larger outliers, but more coarsely.
        """
        t = (np.arange(n_states) + 0.5) / n_states
        power = max(1.5 / shape, 1)
        z = np.sqrt(gammainccinv(shape, 1e-22) / shape) * t**power
        log_density = (2 * shape * power - 1) * np.log(t) - shape * z**2
        return cls(shape, z, log_softmax(log_density))

    def log_transitions(self, mu: float) -> Array:
        """Return ``log P(child's state j | parent's state i)`` at index ``[i, j]``.

        This is the density of what ``autoregression.draw_children`` draws. With
        ``rate = 2 shape / (1 - mu**2)``, ``a = rate mu z[i] z[j]`` and the modified
        Bessel function ``I`` of order ``v = shape - 1``, a row is proportional to::

            P(root's state j) exp(-rate (mu z[j])**2 / 2) I(a) / a**v.

        ``a`` is kept above 1e-4, where the last ratio has all but reached its limit at
        0. The result is kept above -120, so that the product of the messages of four
        children can't underflow.
        """
        order = self.shape - 1
        rate = 2 * self.shape / (1 - mu**2)
        a = np.maximum(rate * mu * np.outer(self.z, self.z), 1e-4)
        log_bessel_ratio = np.log(ive(order, a)) - order * np.log(a) + a
        log_rows = self.log_weights + log_bessel_ratio - rate * (mu * self.z) ** 2 / 2
        return np.maximum(log_softmax(log_rows, axis=1), -120)

    def log_emissions(self, y: Array) -> Array:
        """Return ``log N(y; 0, z**2)``, with shape (n_states, len(y)).

        This is the density of ``y = z u`` given the multiplier. It is linear in
        ``y**2`` and 1, so one matrix product computes it. A missing ``y`` (NaN) gets 0
        in every state, which integrates it out.
        """
        is_observed = ~np.isnan(y)
        statistics = np.array([np.where(is_observed, y**2, 0), is_observed])
        log_normalizers = -np.log(np.sqrt(2 * np.pi) * self.z)
        return np.column_stack([-0.5 / self.z**2, log_normalizers]) @ statistics


class HiddenMarkovTree:
    """The cascade on a grid of states, for coefficients divided by their gains.

    ``mu`` is the correlation of the hidden Gaussian process between parent and child.
    ``levels`` runs from the leaves up, and the other lists run from the root down.
    """

    def __init__(self, states: States, mu: float, n_levels: int) -> None:
        self.states = states
        self.levels = level_slices(n_levels)
        self.initial = np.exp(states.log_weights)[None]  # (1, n_states)
        self.transitions = np.exp(states.log_transitions(mu))

    def log_likelihoods(self, trees: Array) -> Array:
        """Return the log-likelihood of each tree, from the upward pass alone."""
        return np.concatenate([self._upward(trees[b])[0] for b in _blocks(trees)])

    def e_step(
        self, trees: Array, values: Array, weights: Array | None = None
    ) -> tuple[Array, Array, Array]:
        """Run both passes. ``values[j]`` is some function ``f(z)`` at state ``j``.

        Returns
        -------
        log_likelihoods : ndarray of shape (n_trees,)
            The log-likelihood of each tree.
        means : ndarray of shape (n_trees, n_nodes)
            The posterior mean of ``f(z)`` at each node.
        transition_counts : ndarray of shape (n_states, n_states)
            The expected number of parents in state ``i`` with a child in state ``j``.
            Each tree counts by its weight. Without ``weights``, nothing is counted.
        """
        log_likelihoods = np.empty(len(trees))
        means = np.empty_like(trees)
        counts = np.zeros_like(self.transitions)
        for block in _blocks(trees):
            n_trees = len(trees[block])
            log_likelihoods[block], betas, messages = self._upward(trees[block])
            posteriors, ratios = self._downward(betas, messages)
            by_level = [(values @ p).reshape(n_trees, -1) for p in posteriors]
            means[block] = np.hstack(by_level)
            if weights is not None:
                for ratio, beta in zip(ratios, betas[1:], strict=True):
                    node_weights = weights[block].repeat(ratio.shape[1] // n_trees)
                    counts += (ratio * node_weights) @ beta.T
        return log_likelihoods, means, counts * self.transitions

    def _upward(self, trees: Array) -> tuple[Array, list[Array], list[Array]]:
        """Return the log-likelihoods, and the betas and messages from the root down.

        Each node's beta is scaled to a maximum of 1, and the logs of the scales are
        added to the likelihood. A root has no parent, so its message is one number: the
        average of its beta under the initial probabilities.
        """
        log_scales = np.zeros(len(trees))
        betas: list[Array] = []
        messages: list[Array] = []
        for nodes in self.levels:
            beta = self.states.log_emissions(trees[:, nodes].ravel())
            log_scale = beta.max(axis=0)
            beta -= log_scale
            np.exp(np.maximum(beta, _MIN_LOG_EMISSION, out=beta), out=beta)
            if messages:
                for child in range(4):
                    beta *= messages[0][:, child::4]
                scale = beta.max(axis=0)
                beta /= scale
                np.maximum(beta, _MIN_BETA, out=beta)
                log_scale += np.log(scale)
            log_scales += log_scale.reshape(len(trees), -1).sum(axis=1)
            is_root = nodes == self.levels[-1]
            betas.insert(0, beta)
            messages.insert(0, (self.initial if is_root else self.transitions) @ beta)
        return log_scales + np.log(messages[0].ravel()), betas, messages

    def _downward(
        self, betas: list[Array], messages: list[Array]
    ) -> tuple[list[Array], list[Array]]:
        """Return the posteriors from the root down, and the ratios below the root."""
        posteriors = [betas[0] * (self.initial.T / messages[0])]
        ratios = []
        for beta, message in zip(betas[1:], messages[1:], strict=True):
            ratios.append(posteriors[-1].repeat(4, axis=1) / message)
            posteriors.append((self.transitions.T @ ratios[-1]) * beta)
        return posteriors, ratios


def _blocks(trees: Array) -> list[slice]:
    """Divide the trees into blocks of about ``_NODES_PER_BLOCK`` nodes."""
    size = ceil(_NODES_PER_BLOCK / trees.shape[1])
    return [slice(start, start + size) for start in range(0, len(trees), size)]


@dataclass(frozen=True, eq=False)
class TreeDensity:
    """The fitted cascade, for images in units of their step.

    Each coefficient of a channel's approximation has one tree in each orientation. All
    trees are independent of each other and of the approximation, so::

        log p(image) = log p(approximation) + sum of log p(tree) + log-Jacobian.

    ``approximation`` has the density of each channel's approximation. ``gains`` has the
    shape (n_channels, 3, n_levels), by channel, orientation and level. The methods take
    a dequantized image, of shape (n_channels, height, width).
    """

    wavelet: str
    approximation: list[BaseEstimator]
    model: HiddenMarkovTree
    gains: Array

    def __call__(self, channels: Array) -> Array:
        """Return a map of shape (height, width) that sums to an image's log-density.

        A tree's log-density is placed at its root, so the details add no further terms.
        Dividing a coefficient by its gain has the log-Jacobian ``-log(gain)``.
        """
        total, n_levels = np.zeros(channels[0].shape), self.gains.shape[2]
        for c, pixels in enumerate(channels):
            (*_, roots), details = decompose(pixels, self.wavelet, n_levels)
            terms = self.approximation[c].score_samples(roots.reshape(-1, 1))
            for k, gains in enumerate(map(node_gains, self.gains[c])):
                trees = to_trees(details, k, roots.shape) / gains
                terms += self.model.log_likelihoods(trees)
                terms -= ~np.isnan(trees) @ np.log(gains)
            at_roots = terms.reshape(roots.shape)
            total += to_pixel_map(at_roots, [()] * n_levels, total.shape)
        return total

    def multipliers(self, channels: Array) -> Bands:
        """Return the posterior mean of ``z`` at every detail coefficient."""
        n_levels = self.gains.shape[2]
        maps: dict[tuple[int, int], list[Array]] = {}
        for c, pixels in enumerate(channels):
            (*_, roots), details = decompose(pixels, self.wavelet, n_levels)
            for k, gains in enumerate(map(node_gains, self.gains[c])):
                trees = to_trees(details, k, roots.shape) / gains
                _, means, _ = self.model.e_step(trees, self.model.states.z)
                for level, band in enumerate(to_bands(means, roots.shape, n_levels)):
                    height, width = details[level][k].shape
                    maps.setdefault((level, k), []).append(band[:height, :width])
        return {key: in_image_order(maps[key]) for key in sorted(maps)}


def to_trees(details: Sequence[Details], orientation: int, roots: Shape) -> Array:
    """Turn one orientation's subbands into trees, on a grid of the shape ``roots``."""
    levels = []
    for depth, band in enumerate(level[orientation] for level in reversed(details)):
        padded = np.full((roots[0] * 2**depth, roots[1] * 2**depth), np.nan)
        padded[: band.shape[0], : band.shape[1]] = band
        levels.append(padded.ravel()[_flat_positions(roots, depth)])
    return np.hstack(levels)


def to_bands(trees: Array, roots: Shape, n_levels: int) -> list[Array]:
    """Invert ``to_trees``, but keep the nodes that lie beyond the subbands' edges."""
    bands = []
    for depth, nodes in enumerate(reversed(level_slices(n_levels))):
        bands.append(np.empty((roots[0] * 2**depth, roots[1] * 2**depth)))
        bands[-1].ravel()[_flat_positions(roots, depth)] = trees[:, nodes]
    return bands[::-1]


def _flat_positions(roots: Shape, depth: int) -> Array:
    """Locate the nodes that lie ``depth`` levels below the roots, in their subband.

    The result has shape (n_trees, 4**depth), and indexes the padded, flattened subband.
    """
    y, x = np.indices(roots).reshape(2, -1, 1)
    down, right = np.indices((2, 2)).reshape(2, 4)  # These lead to the four children.
    for _ in range(depth):
        y = (2 * y[..., None] + down).reshape(len(y), -1)
        x = (2 * x[..., None] + right).reshape(len(x), -1)
    return y * (roots[1] * 2**depth) + x
