"""``GSMDenoiser``, the estimator that removes noise and fills in missing pixels."""

from numpy.typing import ArrayLike

from .._utils.validation import choose
from .base import RestorationEstimator
from .bls_gsm import denoise_bls_gsm
from .channels import JointChannels
from .inverse.solver import Solver
from .noise.model import NoiseModel, given_noise
from .patch.prior import PatchPrior


class GSMDenoiser(RestorationEstimator):
    """Remove noise from images, by posterior means under Gaussian scale mixtures.

    By default each image's noise is estimated, as a :class:`NoiseModel`. It may grow
    with intensity, be correlated in space and across channels, be clipped, have been
    through JPEG, and include hot pixels. Where noise and detail can't be told apart,
    the estimate errs toward less noise. Results don't depend on the units or the offset
    of the values. Every frame of a file and every channel but alpha is denoised.
    Nothing is learned by ``fit``, whose images may therefore be noisy.

    Pixels that are NaN or masked are filled in. A hole more than about 8 pixels across
    is too wide for the prior, and its middle gets a smooth fill. Pixels that mark
    missing data by a value far outside the range of the others are returned unchanged,
    and don't affect the rest. The same holds for regions that were set to zero.

    Parameters
    ----------
    sigma : float or array-like of shape (n_channels,), default=None
        The standard deviation of white noise, in the image's units. Give it only if the
        noise is known to be white. At 0, only missing pixels change.
    method : {"patch", "wavelet"}, default="patch"
        ``"patch"`` uses a mixture of GSMs on patches, by half-quadratic splitting
        (Geman and Yang, 1995; Zoran and Weiss, 2011) at three scales (Facciolo et al.,
        2017), and then groups of similar patches. ``"wavelet"`` is BLS-GSM (Portilla et
        al., 2003), which has no learned prior and treats each frame on its own. It
        leaves the filling of missing pixels to the patch method.
    noise : NoiseModel, default=None
        The noise of all the images, in place of ``sigma``. If neither is given, nor a
        ``noise_spectrum``, each image's is estimated.
    stack : bool, default=False
        Whether the images are the frames of one sequence, such as a video or a z-stack.
        Neighbouring frames whose noise is alike then share one estimate of it, and
        similar patches are sought in all of them. A file with several frames is a
        sequence in any case.
    joint_channels : bool or "auto", default="auto"
        Whether the channels borrow from each other. That removes more noise where they
        show the same things, but copies part of a faint spot into channels that lack
        it. ``"auto"`` allows it only for the three colours of a picture. Three channels
        count as such unless a file declares them as channels, or their noise is that of
        counted photons: independent between them, and rising with the intensity.
    prior : PatchPrior, default=None
        For ``"patch"``, a prior that was learned from clean images of your own field.
        If None, the package's prior of photographs is used.
    noise_spectrum : array-like of shape (height, width), default=None
        The power spectrum of stationary noise, in the order of ``numpy.fft.fft2`` and
        at any size. Its mean is the noise's variance, unless ``sigma`` is given.
    data_range : float, default=None
        The peak value for ``score``. If None, a clean image of floats gives its own
        range, from its least to its greatest value. uint8 gives 255 and uint16 gives
        65535. Other integers give the least of 1, 255 and 65535 that suits them.
    n_jobs : int, default=None
        How many images are worked on at once. If there are fewer images than jobs,
        each is divided among several threads.
    verbose : bool, default=False
        Whether to show a progress bar.

    See Also
    --------
    GSMDeconvolver : Also undoes a known blur.
    NoiseModel : The description of an image's noise.
    PatchPrior : A prior of patches, learned from your own images.
    GSMDensity.posterior_mean : Denoises the rows of a table in the same way.

    References
    ----------
    D. Geman and C. Yang, "Nonlinear image recovery with half-quadratic
    regularization", IEEE Transactions on Image Processing 4(7), 1995.

    D. Zoran and Y. Weiss, "From learning models of natural image patches to whole
    image restoration", ICCV, 2011.

    G. Facciolo, N. Pierazzo and J.-M. Morel, "Conservative scale recomposition for
    multiscale denoising", SIAM Journal on Imaging Sciences 10(3), 2017.

    J. Portilla, V. Strela, M. J. Wainwright and E. P. Simoncelli, "Image denoising
    using scale mixtures of Gaussians in the wavelet domain", IEEE Transactions on
    Image Processing 12(11), 2003.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_gsm import GSMDenoiser, datasets
    >>> clean = datasets.load_sample_photos()[0][100:300, 150:350]
    >>> noisy = np.random.default_rng(0).normal(clean, 25)  # 20.2 dB
    >>> [denoised] = GSMDenoiser().fit_transform([noisy])
    >>> round(GSMDenoiser().score([noisy], [clean]))
    30
    """

    def __init__(
        self,
        sigma: ArrayLike | None = None,
        method: str = "patch",
        *,
        noise: NoiseModel | None = None,
        stack: bool = False,
        joint_channels: JointChannels = "auto",
        prior: PatchPrior | None = None,
        noise_spectrum: ArrayLike | None = None,
        data_range: float | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.sigma = sigma
        self.method = method
        self.noise = noise
        self.stack = stack
        self.joint_channels = joint_channels
        self.prior = prior
        self.noise_spectrum = noise_spectrum
        self.data_range = data_range
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _make_solver(self) -> Solver:
        if self.prior is not None and self.method == "wavelet":
            raise ValueError("A prior of patches needs method='patch'.")
        methods = {"patch": None, "wavelet": denoise_bls_gsm}
        return Solver(self.prior, choose(methods, self.method, "method"))

    def _given_noise(self) -> NoiseModel | None:
        return given_noise(self.sigma, self.noise_spectrum, self.noise)
