"""The monotone network of Ballé et al. (2018, appendix 6.1), and its derivatives.

The network maps a scalar ``u`` to the logit of its CDF::

    c(u) = sigmoid(H_K f_{K-1}(... f_1(u)) + b_K)
    f_k(h) = g_k(H_k h + b_k)
    g_k(x) = x + a_k * tanh(x)

Every entry of ``H_k`` is positive and ``|a_k| < 1``, so every layer is increasing and
unbounded, which makes ``c`` a CDF.

Inputs ``u`` have shape (..., n_values), and the activations ``h`` of a layer have shape
(..., n_units, n_values). Leading axes, if any, run over a batch of networks.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_expit

from .._stats.univariate import logistic_log_pdf
from .._utils.types import Array
from .._utils.validation import as_floats


class Layer(NamedTuple):
    """The parameters of one layer.

    ``matrix`` is ``H``, of shape (..., n_out, n_in). ``bias`` is ``b`` and ``factor``
    is ``a``, both of shape (..., n_out, 1). The last layer has no nonlinearity, so its
    ``factor`` has no rows.
    """

    matrix: Array
    bias: Array
    factor: Array


def reparametrize(free_matrix: Array, bias: Array, free_factor: Array) -> Layer:
    """Build a layer from free parameters: ``H = softplus(H')`` and ``a = tanh(a')``.

    Any real ``H'`` and ``a'`` give ``H > 0`` and ``|a| < 1``, so the fit needs no
    constraints (Ballé et al., 2018, appendix 6.1).
    """
    return Layer(np.logaddexp(0, free_matrix), bias, np.tanh(free_factor))


def unpack(theta: Array, filters: Sequence[int]) -> list[Layer]:
    """Build the layers of a network whose hidden layers have the widths ``filters``.

    ``theta``, of shape (..., n_parameters), has the free parameters of each layer in
    turn: the matrix by rows, the biases and the factors. It ends with the last bias.
    """
    layers = []
    for n_in, n_out in pairwise([1, *filters, 1]):
        matrix = theta[..., : n_out * n_in].reshape(*theta.shape[:-1], n_out, n_in)
        bias = theta[..., n_out * n_in : n_out * (n_in + 1), None]
        factor = theta[..., n_out * (n_in + 1) : n_out * (n_in + 2), None]
        layers.append(reparametrize(matrix, bias, factor))
        theta = theta[..., n_out * (n_in + 2) :]
    return layers


def count_parameters(filters: Sequence[int]) -> int:
    """Return the length of ``theta`` for hidden layers of the widths ``filters``."""
    widths = [1, *map(int, filters), 1]
    return sum(n_out * (n_in + 2) for n_in, n_out in pairwise(widths)) - 1


def pack(layers: Sequence[Layer]) -> Array:
    """Return the free parameters of one network. This is the inverse of ``unpack``."""
    parts = []
    for matrix, bias, factor in layers:
        free_matrix = matrix + np.log(-np.expm1(-matrix))
        parts += [free_matrix, bias, np.arctanh(factor)]
    return np.concatenate(parts, axis=None)


def networks_from_parameters(
    matrices: Sequence[ArrayLike],
    biases: Sequence[ArrayLike],
    factors: Sequence[ArrayLike],
) -> list[list[Layer]]:
    """Validate the arguments of ``from_parameters``, and split them by column."""
    H, b, a = (list(map(as_floats, part)) for part in (matrices, biases, factors))
    n_columns = len(H[0]) if H and H[0].ndim == 3 else 0
    widths = [1, *(matrix.shape[1] for matrix in H[:-1] if matrix.ndim == 3), 1]
    of_vectors = [(n_columns, width, 1) for width in widths[1:]]
    of_matrices = [(n_columns, n_out, n_in) for n_in, n_out in pairwise(widths)]
    shapes = [[array.shape for array in part] for part in (H, b, a)]
    if not n_columns * min(widths) or shapes != [
        of_matrices,
        of_vectors,
        of_vectors[:-1],
    ]:
        raise ValueError(
            "Each layer needs one of the matrices, of shape (n_features, n_out, n_in), "
            "and one of the biases, of shape (n_features, n_out, 1). All but the last "
            "need factors of that shape too. The first n_in and the last n_out are 1. "
            f"Got the shapes {shapes[0]}, {shapes[1]} and {shapes[2]}."
        )
    if not all(np.isfinite(array).all() for array in H + b + a):
        raise ValueError("matrices, biases and factors must be finite.")
    if any(m.min() <= 0 for m in H) or any(np.abs(f).max() > 1 for f in a):
        raise ValueError(
            "matrices must be positive, and factors must lie between -1 and 1. If "
            "these are free parameters, as CompressAI stores them, pass the softplus "
            "of the matrices and the tanh of the factors."
        )
    layers = list(zip(H, b, [*a, np.empty((n_columns, 0, 1))], strict=True))
    return [
        [Layer(*(part[j].copy() for part in layer)) for layer in layers]
        for j in range(n_columns)
    ]


def affine_map(layer: Layer, h: Array) -> Array:
    """Compute ``H h + b``, which is the first step of every layer."""
    x = _matmul(layer.matrix, h)
    x += layer.bias
    return x


def hidden_layer(layer: Layer, h: Array) -> tuple[Array, Array]:
    """Apply a layer and its nonlinearity: ``x + a * tanh(x)``, where ``x = H h + b``.

    This is ``f_k`` of Ballé et al. (2018, appendix 6.1). Around ``x = 0``, a positive
    ``a`` makes a peak in the density and a negative one makes a valley. ``tanh(x)`` is
    returned too, because the derivatives need it.
    """
    x = affine_map(layer, h)
    tanh_x = np.tanh(x)
    x += layer.factor * tanh_x
    return x, tanh_x


def nonlinearity_derivative(layer: Layer, tanh_x: Array) -> Array:
    """Compute ``g'(x) = 1 + a * (1 - tanh(x)**2)``, which is positive."""
    return (1 + layer.factor) - layer.factor * tanh_x**2


def logit_cdf(layers: Sequence[Layer], u: Array) -> Array:
    """Compute the logit of the CDF ``c(u) = f_K(... f_1(u))``.

    The paper's last layer ends with a sigmoid (Ballé et al., 2018, appendix 6.1). Here
    the sigmoid is left to the caller, because the logit is accurate in both tails.
    """
    h = u[..., None, :]
    for layer in layers[:-1]:
        h, _ = hidden_layer(layer, h)
    return affine_map(layers[-1], h)[..., 0, :]


def log_pdf(layers: Sequence[Layer], u: Array) -> Array:
    """Compute the logarithm of the CDF's derivative, ``p(u) = f_K' ... f_1'``.

    The Jacobian of a hidden layer is ``f_k' = diag(g_k') H_k``, and that of the last
    is ``sigmoid' H_K`` (Ballé et al., 2018, appendix 6.1). The derivative of the
    sigmoid is the logistic density, which is taken in logs so that it can't underflow.
    """
    h = u[..., None, :]
    derivative = np.ones_like(h)
    for layer in layers[:-1]:
        h, tanh_x = hidden_layer(layer, h)
        derivative = _matmul(layer.matrix, derivative)
        derivative *= nonlinearity_derivative(layer, tanh_x)
    logits = affine_map(layers[-1], h)
    derivative = _matmul(layers[-1].matrix, derivative)
    return (logistic_log_pdf(logits) + np.log(derivative))[..., 0, :]


def log_mass(lower: Array, upper: Array) -> Array:
    """Compute the log-probability of intervals from the logits at their two ends.

    The difference ``sigmoid(upper) - sigmoid(lower)`` would cancel in the upper tail,
    so it is computed as ``sigmoid(upper) * sigmoid(-lower) * (1 - exp(-gap))``, where
    ``gap = upper - lower``. An empty interval gets a tiny mass in place of zero.
    """
    gap = np.maximum(upper - lower, 1e-300)
    return log_expit(upper) + log_expit(-lower) + np.log(-np.expm1(-gap))


def logits_and_jacobian(layers: Sequence[Layer], u: Array) -> tuple[Array, Array]:
    """Compute ``logit_cdf`` and, by backpropagation, its derivatives in ``theta``.

    The Jacobian has shape (..., n_parameters, n_values). In the backward pass,
    ``gradient`` is the derivative of the logit in the current layer's units. The
    reparametrization adds the factors ``da/da' = 1 - a**2`` and
    ``dH/dH' = 1 - exp(-H)``.
    """
    inputs, tanhs = [u[..., None, :]], []
    for layer in layers[:-1]:
        h, tanh_x = hidden_layer(layer, inputs[-1])
        inputs.append(h)
        tanhs.append(tanh_x)
    logits = affine_map(layers[-1], inputs[-1])

    blocks = []
    gradient = np.ones_like(logits)
    for depth, layer in reversed(list(enumerate(layers))):
        if depth < len(tanhs):
            blocks.append(gradient * tanhs[depth] * (1 - layer.factor**2))
            gradient = gradient * nonlinearity_derivative(layer, tanhs[depth])
        matrix_block = gradient[..., :, None, :] * inputs[depth][..., None, :, :]
        matrix_block *= -np.expm1(-layer.matrix)[..., None]
        blocks += [gradient, matrix_block.reshape(*u.shape[:-1], -1, u.shape[-1])]
        gradient = _matmul(layer.matrix.swapaxes(-1, -2), gradient)
    return logits[..., 0, :], np.concatenate(blocks[::-1], axis=-2)


def _matmul(matrix: Array, h: Array) -> Array:
    """Compute ``matrix @ h``. For a matrix of one column, broadcasting is faster."""
    return matrix * h if matrix.shape[-1] == 1 else matrix @ h
