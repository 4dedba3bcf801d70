"""``GSMDeconvolver``, the estimator that undoes a known blur."""

import os

from numpy.typing import ArrayLike

from .._utils.validation import check_flag
from .base import RestorationEstimator
from .channels import JointChannels
from .inverse.psf import check_psf
from .inverse.solver import Solver
from .noise.model import NoiseModel, given_noise
from .patch.prior import PatchPrior


class GSMDeconvolver(RestorationEstimator):
    """Undo a known blur and remove noise, under the prior of :class:`GSMDenoiser`.

    An image is taken to be ``scipy.signal.convolve(scene, psf / psf.sum(), "same")``
    plus noise, cut from a scene that goes on beyond its border. The result is the part
    of the scene that the image covers. It is found by half-quadratic splitting, which
    alternates a step toward the data with the denoiser at a falling noise level (Zoran
    and Weiss, 2011; Zhang et al., 2020).

    By default each image's noise is estimated, and may grow with intensity. Pixels that
    are NaN or masked are filled in. A saturated pixel counts as a lower bound. Every
    frame of a file and every channel but alpha is restored. Nothing is learned by
    ``fit``.

    With ``volume=True`` the images are the slices of a microscope's z-stack, which is
    deconvolved in three dimensions. Its scene goes on beyond all six faces, and is
    nowhere darker than the camera's black level.

    Parameters
    ----------
    psf : array-like of shape ([depth, ]height, width[, n_channels]), or path
        The point spread function, which is the image of one bright point. It is divided
        by its sum, so the result keeps the image's brightness. Its centre is at index
        ``(n - 1) // 2`` along a side of ``n`` pixels, unless it is symmetric about
        ``(n - 1) / 2`` or ``n // 2``, which is then the centre. It must not be larger
        than the image. A file may be an image, ``.npy``, or a table in ``.csv`` or
        ``.txt``. Only a volume's PSF has a depth. It may have any size, its centre is
        found wherever it lies, and a measured bead's flat background is subtracted.
    sigma : float or array-like of shape (n_channels,), default=None
        The standard deviation of white noise, in the image's units. A value above the
        true one gives a smoother result, and hides errors in the PSF.
    noise : NoiseModel, default=None
        The noise of all the images, in place of ``sigma``. If neither is given, each
        image's is estimated.
    volume : bool, default=False
        Whether the images are the slices of one volume, so that ``X`` has the shape
        (depth, height, width[, n_channels]). The PSF must have the volume's spacing of
        voxels along each axis. A PSF file with several slices implies True. An input
        file with several frames holds a volume for each time point and channel.
    stack : bool, default=False
        Whether the images are the frames of one sequence. Neighbouring frames whose
        noise is alike then share one estimate of it, and similar patches are sought in
        all of them. The blur acts within each frame. It has no effect on a volume.
    joint_channels : bool or "auto", default="auto"
        Whether the channels borrow from each other. ``"auto"`` allows it only for the
        three colours of a picture, as in :class:`GSMDenoiser`, and never in a volume.
    prior : PatchPrior, default=None
        A prior that was learned from sharp, clean images of your own field. If None,
        the package's prior of photographs is used.
    data_range : float, default=None
        The peak value for ``score``. If None, it is found as in :class:`GSMDenoiser`.
    n_jobs : int, default=None
        How many images are worked on at once. If there are fewer images than jobs,
        each is divided among several threads. A volume always is.
    verbose : bool, default=False
        Whether to show a progress bar, which counts images or a volume's blocks.

    See Also
    --------
    GSMDenoiser : The same estimate for images without blur.
    NoiseModel : The description of an image's noise.

    References
    ----------
    D. Zoran and Y. Weiss, "From learning models of natural image patches to whole
    image restoration", ICCV, 2011.

    K. Zhang, Y. Li, W. Zuo, L. Zhang, L. Van Gool and R. Timofte, "Plug-and-play image
    restoration with deep denoiser prior", arXiv preprint, 2020.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.signal import convolve
    >>> from sklearn_gsm import GSMDeconvolver, datasets
    >>> scene = datasets.load_sample_photos()[0]
    >>> psf = np.eye(9) / 9  # a diagonal motion
    >>> blurred = np.random.default_rng(0).normal(convolve(scene, psf, "same"), 2)
    >>> crop = np.s_[104:200, 184:280]
    >>> [sharp] = GSMDeconvolver(psf).transform([blurred[crop]])
    >>> bool(np.std(sharp - scene[crop]) < np.std((blurred - scene)[crop]) / 2)
    True
    """

    def __init__(
        self,
        psf: ArrayLike | str | os.PathLike[str],
        sigma: ArrayLike | None = None,
        *,
        noise: NoiseModel | None = None,
        volume: bool = False,
        stack: bool = False,
        joint_channels: JointChannels = "auto",
        prior: PatchPrior | None = None,
        data_range: float | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.psf = psf
        self.sigma = sigma
        self.noise = noise
        self.volume = volume
        self.stack = stack
        self.joint_channels = joint_channels
        self.prior = prior
        self.data_range = data_range
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _make_solver(self) -> Solver:
        check_flag(self.volume, "volume")
        return Solver(self.prior, psf=check_psf(self.psf, self.volume))

    def _given_noise(self) -> NoiseModel | None:
        return given_noise(self.sigma, None, self.noise)
