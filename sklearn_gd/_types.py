"""The two kinds of array that the package handles."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

#: Float64 values in main memory: coefficients, gradients and other small things.
type Floats = NDArray[np.float64]

#: Data wherever the user keeps it: NumPy, SciPy sparse, Dask or an array API library.
type Array = Any

EPS = float(np.finfo(np.float64).eps)
SINGLE_EPS = float(np.finfo(np.float32).eps)
