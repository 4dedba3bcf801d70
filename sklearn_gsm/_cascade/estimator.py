"""The estimator ``GSMCascade``.

Its ``fit`` draws coefficients from each image, fits a Student distribution to the
approximation, and maximizes the trees' likelihood. ``autoregression`` has the model.
"""

import warnings
from functools import partial
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from .._gsm.density import GSMDensity
from .._images.base import NamedImages, RowSample, named_images
from .._likelihood.base import ImageLikelihood, in_image_order, read_in_model_order
from .._likelihood.chain_rule import fit_subband
from .._likelihood.grid import sample_values
from .._likelihood.sampling import check_sample_size
from .._utils.estimators import unfitted_on_error
from .._utils.types import Array, ImageLike, Images, RandomStateLike, Shape
from .._utils.validation import (
    check_count,
    check_tol,
    draw_seed,
    sampling_random_state,
    weights_or_ones,
)
from .._wavelets.orthonormal import decompose, reconstruct
from .._wavelets.spectra import level_shape
from .._wavelets.stencil import sample_positions
from .autoregression import Bands, distance_to_ancestor, draw_details, draw_pairs
from .fit import Forest, Objective, run_bfgs
from .hidden_markov import HiddenMarkovTree, States, TreeDensity, to_trees


class GSMCascade(ImageLikelihood):
    """A density of whole images whose wavelet multipliers are linked on a tree.

    In section 2.3 of Wainwright and Simoncelli (1999), the coefficient at node ``s`` is
    ``y(s) = gain |x(s)| u(s)``, where ``x(s) = mu x(parent) + sqrt(1 - mu**2) w(s)``
    and ``u`` and ``w`` are standard normal. Here ``mu`` and a gain for each subband are
    fitted by maximum likelihood. The upward-downward algorithm (Crouse et al., 1998),
    on a grid of multipliers, gives the likelihood in linear time, and by Fisher's
    identity (Cappé et al., 2005) also its gradient.

    Each orientation and channel has its own trees. The coefficients of the
    approximation are independent Student variables. Scores are defined as for
    :class:`ImageDensity`, so the two models can be compared.

    Parameters
    ----------
    wavelet : str, default="sym4"
        The name of an orthonormal wavelet of PyWavelets.
    n_levels : int, default=4
        The depth of the trees, from 2 to 10.
    mu : float in [0, 1), default=None
        The correlation between a parent's ``x`` and its child's. It is learned if None.
        If it is given, trees and pairs can be sampled without a fit, at unit gain.
    shape : float, default=0.5
        The gamma index of ``z**2``, from 0.2 to 30. ``x`` is a vector of ``2 * shape``
        entries, and the multiplier ``z`` is their root mean square.
    bin_width : "auto", float or None, default="auto"
        The step between pixel values, as in :class:`ImageDensity`.
    n_states : int, default=48
        The size of the grid of multipliers, at least 4.
    max_samples : int or None, default=300_000
        The largest number of training coefficients from each subband of the finest
        level. They are drawn as whole trees.
    tol : float, default=1e-5
        The fit ends when about this many nats per coefficient are left to gain.
    max_iter : int, default=100
        The largest number of BFGS iterations.
    n_jobs : int, default=None
        The number of images or orientations that are processed at once. Results don't
        depend on it.
    random_state : int, RandomState instance or None, default=None
        Seeds the dequantization noise, the choice of training trees, and sampling.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    mu_ : float
        The learned or given ``mu``.
    gains_ : ndarray of shape (n_levels, 3) or (n_levels, 3, n_channels)
        The model's standard deviation of each subband, by level, orientation and, for
        images with several, channel.
    bin_width_ : float, ndarray of shape (n_channels,) or None
        The step between pixel values. It is an array if the channels' steps differ.
    converged_ : bool
        Whether the fit reached ``tol``.
    n_iter_ : int
        The number of iterations over all training trees.

    See Also
    --------
    ImageDensity : A density of whole images that conditions on nearby coefficients.
    GammaPrior : The distribution of each single multiplier.

    References
    ----------
    M. J. Wainwright and E. P. Simoncelli, "Scale mixtures of Gaussians and the
    statistics of natural images", NIPS 12, 1999.

    M. S. Crouse, R. D. Nowak and R. G. Baraniuk, "Wavelet-based statistical signal
    processing using hidden Markov models", IEEE Transactions on Signal Processing
    46(4), 1998.

    O. Cappé, E. Moulines and T. Rydén, "Inference in Hidden Markov Models", Springer,
    2005.

    Examples
    --------
    >>> from sklearn_gsm import GSMCascade, datasets
    >>> camera = datasets.load_sample_photos()[0][:256, :256]
    >>> model = GSMCascade(random_state=0).fit([camera])
    >>> model.mu_ > 0.9
    True
    >>> model.multipliers([camera])[0][1, 2].shape
    (64, 64)
    """

    _log_density: TreeDensity

    def __init__(
        self,
        wavelet: str = "sym4",
        n_levels: int = 4,
        *,
        mu: float | None = None,
        shape: float = 0.5,
        bin_width: float | str | None = "auto",
        n_states: int = 48,
        max_samples: int | None = 300_000,
        tol: float = 1e-5,
        max_iter: int = 100,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: bool = False,
    ) -> None:
        self.wavelet = wavelet
        self.n_levels = n_levels
        self.mu = mu
        self.shape = shape
        self.bin_width = bin_width
        self.n_states = n_states
        self.max_samples = max_samples
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @unfitted_on_error
    def fit(
        self, X: Images, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit ``mu``, the gains and the distribution of the approximation.

        Parameters
        ----------
        X : sequence of images
            Arrays, Pillow images or paths, of any sizes. They may mix grey and RGB, or
            all have the same number of other channels.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_images,), default=None
            The weight of each image, which every one of its trees gets.

        Returns
        -------
        GSMCascade
            The fitted estimator.
        """
        images, weights = named_images(X, sample_weight)
        self._check_parameters()
        n_levels, samples = self.n_levels, self._training_trees(images, weights)
        approximation = [_fit_student(s, self._dequantizer.seed) for s in samples]
        forests = [forest for sample in samples for forest in _forests(sample)]

        states = States.grid(self.shape, self.n_states)
        loss = Objective(forests, n_levels, states, self.mu, self.n_jobs)
        x, self.n_iter_, self.converged_ = run_bfgs(loss, self.tol, self.max_iter)

        self.mu_ = loss.mu(x)
        # These gains are in steps of the pixels, by channel, orientation and level.
        gains = loss.gains(x).reshape(-1, 3, n_levels)
        steps = self._dequantizer.steps[:, None, None]
        self.gains_ = in_image_order(list(gains.mT * steps))
        model = HiddenMarkovTree(states, self.mu_, n_levels)
        self._log_density = TreeDensity(self.wavelet, approximation, model, gains)
        if not self.converged_:
            message = (
                f"The fit stopped after {self.n_iter_} of max_iter={self.max_iter} "
                "iterations. Raise max_iter or tol."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self

    def multipliers(self, X: Images) -> list[Bands]:
        """Compute the posterior mean of every detail coefficient's multiplier.

        Parameters
        ----------
        X : sequence of images
            Arrays, Pillow images or paths, of any sizes.

        Returns
        -------
        list of dict
            For each image, a dict from ``(level, orientation)`` to an array of that
            subband's shape. An image's channels, if it has several, are a last axis.
        """
        return self._map_images(self._multipliers, X)

    def sample_trees(
        self, size: Shape = (256, 256), random_state: RandomStateLike = None
    ) -> Bands:
        """Draw the detail subbands of a grey image.

        Before a fit, this needs ``mu``, and every gain is 1.

        Parameters
        ----------
        size : tuple of int, default=(256, 256)
            The height and width of the image.
        random_state : int, RandomState instance or None, default=None
            Seeds the draw. None uses the estimator's ``random_state``.

        Returns
        -------
        dict
            The coefficients by ``(level, orientation)``. Each array has about the shape
            ``(height / 2**(level + 1), width / 2**(level + 1))``.
        """
        mu = self._sampling_mu()
        gains = np.ones((self.n_levels, 3))
        if hasattr(self, "gains_"):
            gains = self._log_density.gains[0].T * self._dequantizer.steps[0]
        rng = sampling_random_state(self, random_state)
        return draw_details(size, gains, mu, self.shape, rng)

    def sample(
        self,
        n_samples: int = 1,
        size: Shape = (256, 256),
        random_state: RandomStateLike = None,
    ) -> Array:
        """Draw grey images. A model of several channels draws green, or else the first.

        Parameters
        ----------
        n_samples : int, default=1
            The number of images.
        size : tuple of int, default=(256, 256)
            The height and width of each image.
        random_state : int, RandomState instance or None, default=None
            Seeds the draw. None uses the estimator's ``random_state``.

        Returns
        -------
        ndarray of shape (n_samples, height, width)
            Values in the units of the training images, neither rounded nor clipped.
        """
        check_is_fitted(self)
        check_sample_size(n_samples, size, 1)
        rng = sampling_random_state(self, random_state)
        student, grid = self._log_density.approximation[0], self._dequantizer.grids[0]
        height, width = level_shape(size, self.n_levels)
        images = []
        for _ in range(n_samples):
            bands = self.sample_trees(size, rng)
            details = [[bands[j, k] for k in range(3)] for j in range(self.n_levels)]
            draws = student.sample(height * width, random_state=rng)
            coarsest = grid.step * draws.reshape(height, width)
            images.append(reconstruct(coarsest, details, self.wavelet))
        return np.array(images) + grid.origin

    def sample_pairs(
        self, separation: int, n_samples: int = 1, random_state: RandomStateLike = None
    ) -> Array:
        """Draw pairs of coefficients of one subband, at unit gain.

        As in the paper, their common ancestor is ``1 + floor(log2(separation))`` levels
        up. At separation 0, that of a quadrature pair, they share their multiplier.

        Parameters
        ----------
        separation : int
            The number of positions between the two coefficients, at least 0.
        n_samples : int, default=1
            The number of pairs.
        random_state : int, RandomState instance or None, default=None
            Seeds the draw. None uses the estimator's ``random_state``.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            Independent pairs, one in each row.
        """
        check_count(separation, "separation", 0)
        check_count(n_samples, "n_samples")
        rng = sampling_random_state(self, random_state)
        distance = distance_to_ancestor(separation)
        return draw_pairs(n_samples, distance, self._sampling_mu(), self.shape, rng)

    def _training_trees(
        self, images: NamedImages, weights: Array | None
    ) -> list[RowSample]:
        """Find the pixels' grid, and return each channel's rows from ``_draw_trees``.

        The step is known only when all images have been read, and each is read only
        once. So it is the coefficients that are dequantized. An orthonormal transform
        turns uniform noise on the pixels into nearly Gaussian noise of variance 1 / 12.
        """
        n_channels = max(header.n_channels for header in self._check_fit(images))
        seed = draw_seed(self.random_state)

        def n_bytes(shape: Shape, quota: float) -> float:
            """Count a float64 for each pixel, or for each node of the trees kept.

            A tree has 4/3 as many nodes as leaves, and there are three orientations.
            """
            return 8 * n_channels * min(shape[0] * shape[1], 4 * quota)

        draw = partial(_draw_trees, self.wavelet, self.n_levels, seed)
        samples = self._sample_rows(draw, n_bytes, images, weights)
        values = [x.parts for (kind, _), x in samples.items() if kind == "values"]
        self._set_grids(values, len(values), seed)
        by_channel = [samples["trees", c] for c in range(len(values))]
        if self._dequantizer.is_quantized:
            rng = np.random.default_rng(seed)
            for grid, sample in zip(self._dequantizer.grids, by_channel, strict=True):
                for rows in sample.parts:
                    # Each level doubles a constant, which leaves the details alone.
                    rows[:, 0] -= 2**self.n_levels * grid.origin
                    rows[:] = rng.normal(rows / grid.step, 12**-0.5)
        return by_channel

    def _multipliers(self, image: ImageLike, name: str) -> Bands:
        return self._log_density.multipliers(self._dequantizer.read(image, name))

    def _check_parameters(self) -> None:
        """Check the parameters that ``_check_fit`` doesn't."""
        check_count(self.n_levels, "n_levels", 2, 10)
        check_count(self.n_states, "n_states", 4)
        check_tol(self.tol)
        if not (isinstance(self.shape, Real) and 0.2 <= self.shape <= 30):
            raise ValueError(f"shape must be from 0.2 to 30; got {self.shape!r}.")
        if not (self.mu is None or (isinstance(self.mu, Real) and 0 <= self.mu < 1)):
            raise ValueError(f"mu must be None or in [0, 1); got {self.mu!r}.")

    def _sampling_mu(self) -> float:
        """Return the given ``mu``, which needs no fit, or else the learned one."""
        self._check_parameters()
        if self.mu is None:
            check_is_fitted(self, msg="Fit this %(name)s first, or give it a mu.")
        return self.mu_ if self.mu is None else self.mu


def _fit_student(sample: RowSample, seed: int) -> BaseEstimator:
    """Fit the distribution of one channel's approximation, which is in column 0."""
    values = sample._replace(parts=[part[:, :1] for part in sample.parts])
    return fit_subband(GSMDensity("student", random_state=seed), values).estimator


def _forests(sample: RowSample) -> list[Forest]:
    """Divide one channel's trees by their orientation."""
    nodes = np.vstack(sample.parts)[:, 1:]
    weights = np.array(weights_or_ones(sample.row_weights(), len(nodes)))
    return [Forest(trees, weights) for trees in np.hsplit(nodes, 3)]


def _draw_trees(
    wavelet: str, n_levels: int, seed: int, image: ImageLike, name: str, quota: float
) -> dict[tuple[str, int], Array]:
    """Return each channel's ``sample_values``, and a sample of its trees.

    The former are distinct pixel values, which show the step. A row of the latter has a
    coefficient of the approximation, and then its three trees. There are about
    ``quota`` leaves in each orientation.
    """
    samples = {}
    for c, pixels in enumerate(read_in_model_order(image, name, is_training=True)):
        (*_, roots), details = decompose(pixels.astype(np.float64), wavelet, n_levels)
        n_trees = quota / 4 ** (n_levels - 1)
        kept = sample_positions(pixels, roots.size, n_trees, [seed, c])
        trees = [to_trees(details, k, roots.shape)[kept] for k in range(3)]
        samples["values", c] = sample_values(pixels)
        samples["trees", c] = np.column_stack([roots.ravel()[kept], *trees])
    return samples
