"""Type aliases used across the package."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Seed: TypeAlias = int | np.random.RandomState | None
Shape: TypeAlias = tuple[int, int]
