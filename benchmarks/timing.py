"""Side-by-side timing, and the table that reports it."""

import time
from collections.abc import Callable


def race(*functions: Callable[[], object], rounds: int) -> list[float]:
    """Return each function's best time in seconds, after a call to warm it up.

    The functions take turns, so that a busy spell of the machine slows them all.
    """
    times: list[list[float]] = [[] for _ in functions]
    for _ in range(1 + rounds):
        for function, own in zip(functions, times, strict=True):
            start = time.perf_counter()
            function()
            own.append(time.perf_counter() - start)
    return [min(own[1:]) for own in times]


def print_header(*names: str) -> None:
    print_row(*names)
    print("|---" * len(names) + "|")


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def ms(seconds: float) -> str:
    return f"{1000 * seconds:,.{1 if seconds < 0.1 else 0}f} ms"


def against(reference: float, seconds: float) -> str:
    """A time, and how many times faster than the reference it is."""
    return f"{ms(seconds)} ({reference / seconds:.1f}x)"
