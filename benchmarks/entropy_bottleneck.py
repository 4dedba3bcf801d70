"""MonotoneCDFDensity against CompressAI's EntropyBottleneck, the same model."""

import importlib.util
import sys
import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from scipy import stats
from timing import against, best_times, ms, print_header, print_row

from sklearn_gsm import MonotoneCDFDensity

# The package's own __init__ imports much that its entropy models don't need.
package = importlib.util.module_from_spec(importlib.util.find_spec("compressai"))
package.get_entropy_coder = lambda: "ans"
package.available_entropy_coders = lambda: ["ans"]
sys.modules["compressai"] = package
EntropyBottleneck = importlib.import_module(
    "compressai.entropy_models"
).EntropyBottleneck


def masses(peer: EntropyBottleneck, X: torch.Tensor) -> torch.Tensor:
    """Return bin masses as the peer's forward pass does, without its quantizer."""
    return peer.likelihood_lower_bound(peer._likelihood(X.T[:, None])[0])[:, 0].T


def train(
    peer: EntropyBottleneck, X: np.ndarray, batch: int, rate: float
) -> Iterator[float]:
    """Yield the seconds spent so far, after every 100 steps of Adam."""
    optimizer = torch.optim.Adam(peer.parameters(), rate)
    rows = torch.tensor(X).float()
    seconds = 0.0
    while True:
        start = time.perf_counter()
        for _ in range(100):
            optimizer.zero_grad()
            chosen = rows[torch.randint(len(rows), (batch,))]
            (-masses(peer, chosen).log().mean()).backward()
            optimizer.step()
        seconds += time.perf_counter() - start
        yield seconds


@torch.no_grad()
def scores(peer: EntropyBottleneck, X: np.ndarray, batch: int = 1024) -> np.ndarray:
    parts = torch.from_numpy(X).float().split(batch)
    return torch.cat([masses(peer, part).log() for part in parts]).numpy()


def noisy_laplace(
    scales: np.ndarray, n: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return training and held-out rows, and the true held-out score by column."""
    rng = np.random.default_rng(0)
    laplace = stats.laplace(scale=scales)
    shape = (2 * n, len(scales))
    X = laplace.rvs(shape, rng) + rng.uniform(-0.5, 0.5, shape)
    # The density is symmetric, and differences of the CDF are accurate on the left.
    left = -np.abs(X[n:])
    true_masses = laplace.cdf(left + 0.5) - laplace.cdf(left - 0.5)
    return X[:n], X[n:], np.log(true_masses).mean(axis=0)


def same_parameters() -> None:
    """Move a model to the peer and back, and a model that the peer trained to us."""
    X = stats.t(3, 2, [0.3, 1, 10]).rvs((20_000, 3), 0).round()
    grid = np.tile(np.arange(-500.0, 500)[:, None], 3)
    ours = MonotoneCDFDensity((3, 3, 3, 3), bin_width=1, tails="exponential").fit(X)
    torch.manual_seed(0)
    copy, trained = EntropyBottleneck(3), EntropyBottleneck(3)
    next(train(trained, X, 256, 0.03))
    free = [H + np.log(-np.expm1(-H)) for H in ours.matrices_]
    values = [*free, *ours.biases_, *map(np.arctanh, ours.factors_)]
    for parameter, value in zip(
        [*copy.matrices, *copy.biases, *copy.factors], values, strict=True
    ):
        parameter.data = torch.from_numpy(value).float()

    def of_peer(peer: EntropyBottleneck) -> np.ndarray:
        return np.exp(scores(peer, grid))

    def of_ours(model: MonotoneCDFDensity) -> np.ndarray:
        return np.exp(model.logpdf(grid))

    print_header("Bin masses, with the peer in float32", "Largest difference")
    for name, difference in {
        "Ours, in the peer": of_peer(copy) - of_ours(ours),
        "Ours, there and back": of_ours(from_peer(copy)) - of_ours(ours),
        "The peer's, in ours": of_ours(from_peer(trained)) - of_peer(trained),
    }.items():
        print_row(name, f"{np.abs(difference).max():.0e}")
    print()


@torch.no_grad()
def from_peer(peer: EntropyBottleneck) -> MonotoneCDFDensity:
    return MonotoneCDFDensity.from_parameters(
        [torch.nn.functional.softplus(H).numpy() for H in peer.matrices],
        [b.detach().numpy() for b in peer.biases],
        [a.tanh().numpy() for a in peer.factors],
        bin_width=1,
    )


def fits_and_scoring() -> None:
    print_header("Work", "EntropyBottleneck", "Its worst gap", "Ours", "Our worst gap")
    for scales, n, batch, rate, max_steps, goal in [
        (np.array([3.0]), 100_000, 4096, 0.01, 2000, 0),
        (np.geomspace(0.05, 30, 192), 20_000, 256, 0.03, 4000, 0.01),
    ]:
        X, held_out, truth = noisy_laplace(scales, n)
        ours = MonotoneCDFDensity(bin_width=1, n_jobs=-1)
        [our_time] = best_times(partial(ours.fit, X), rounds=2)
        torch.manual_seed(0)
        peer = EntropyBottleneck(len(scales))
        for steps, seconds in zip(
            range(100, max_steps + 1, 100), train(peer, X, batch, rate), strict=False
        ):
            gap = (truth - scores(peer, held_out).mean(axis=0, dtype=float)).max()
            result = f"{ms(seconds)}, {steps:,} steps", f"{gap:.4f}"
            if gap < goal:
                break
        our_gap = (truth - ours.logpdf(held_out).mean(axis=0)).max()
        print_row(
            f"Fit {n:,} x {len(scales)}",
            *result,
            against(seconds, our_time),
            f"{our_gap:.4f}",
        )
    calls = [partial(scores, peer, held_out, batch) for batch in (256, 1024, 4096)]
    *theirs, our_time = best_times(
        *calls, partial(ours.score_samples, held_out), rounds=3
    )
    print_row("Score those", ms(min(theirs)), "", against(min(theirs), our_time), "")


if __name__ == "__main__":
    same_parameters()
    fits_and_scoring()
