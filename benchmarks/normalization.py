"""Generalized divisive normalization against the radial method, and against PyTorch."""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from scipy import stats
from timing import print_header, print_row

from sklearn_gsm import DivisiveNormalizer, WaveletNeighborhoods

N_STEPS, BATCH = 1000, 256  # These are the steps and the batches of our own fit.


class TorchGDN(torch.nn.Module):
    """The same model from the same start, with a closed-form Jacobian and autograd."""

    def __init__(self, d):
        super().__init__()
        self.matrix = torch.nn.Parameter(torch.eye(d))
        self.log_beta = torch.nn.Parameter(torch.full((d,), -np.log(2)))
        self.log_gamma = torch.nn.Parameter(torch.full((d, d), -np.log(2 * d)))
        self.alpha = torch.nn.Parameter(torch.full((d,), 1.5))
        self.k = torch.nn.Parameter(torch.full((d,), 0.7))

    def forward(self, X):
        """Return the log-likelihood of each whitened row."""
        z, gamma, d = X @ self.matrix.T, self.log_gamma.exp(), X.shape[1]
        powers = (z.abs() + 1e-9) ** self.alpha
        pools = self.log_beta.exp() + powers @ gamma.T
        log_divisors = self.k / self.alpha * pools.log()
        coupling = torch.eye(d) - (self.k / pools)[:, :, None] * gamma * powers[:, None]
        log_det = coupling.slogdet()[1] + self.matrix.slogdet()[1]
        terms = (z * (-log_divisors).exp()) ** 2 / 2 + log_divisors
        return log_det - terms.sum(1) - d / 2 * np.log(2 * np.pi)


def with_torch(training, test, scatter):
    """Return the held-out score and the seconds of the fit, given a GSM's scatter."""
    variances, axes = np.linalg.eigh(scatter)
    whitening = axes / np.sqrt(variances) @ axes.T
    rows, new = (torch.from_numpy(X @ whitening).float() for X in (training, test))
    torch.manual_seed(0)
    model = TorchGDN(len(scatter))
    optimizer = torch.optim.Adam(model.parameters(), 0.05)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, N_STEPS)
    start = time.process_time()
    for _ in range(N_STEPS):
        optimizer.zero_grad()
        (-model(rows[torch.randint(len(rows), (BATCH,))]).mean()).backward()
        optimizer.step()
        schedule.step()
        model.alpha.data.clamp_(1, 3)
        model.k.data.clamp_(0.01, 0.98)
    seconds = time.process_time() - start
    with torch.no_grad():
        scores = torch.cat([model(part) for part in new.split(4096)]).double()
    return scores.mean().item() - np.log(variances).sum() / 2, seconds


def with_ours(model, training, test):
    start = time.process_time()
    model.fit(training)
    seconds = time.process_time() - start
    scores = stats.norm.logpdf(model.transform(test)).sum(axis=1)
    return np.mean(scores + model.log_det_jacobian(test)), seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds kodak_gray/, a folder of images")
    paths = sorted((parser.parse_args().data / "kodak_gray").iterdir())
    torch.set_num_threads(1)
    print_header("Rows", "Radial", "Generalized", "The same in PyTorch", "Inverse")
    for wavelet in ("steerable", "db4"):
        rows_of = WaveletNeighborhoods(wavelet, level=1).fit_transform
        training, test = rows_of(paths[::2]), rows_of(paths[1::2])
        radial = DivisiveNormalizer("radial", whiten=True)
        ours = DivisiveNormalizer("generalized")
        results = [with_ours(model, training, test) for model in (radial, ours)]
        results.append(with_torch(training, test, radial.scatter_))
        far = 1000 * test[::100]
        error = np.abs(ours.inverse_transform(ours.transform(far)) - far).max()
        cells = (f"{score:.2f} ({seconds:.1f} s)" for score, seconds in results)
        print_row(wavelet, *cells, f"{error:.0e}")
