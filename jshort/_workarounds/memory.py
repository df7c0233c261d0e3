"""Large matrices in NumPy's memory. It can go when XLA on a CPU asks for huge pages too.

Until then, fresh memory costs XLA more in page faults than a kernel's values do. `solvers/tiles.py`
and `solvers/refined.py` therefore make their matrices here, and XLA reads them in place.
"""

import math
from typing import Any

import numpy as np


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """`np.empty` on a 64-byte boundary, where XLA on a CPU can read it without a copy."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(shape)
