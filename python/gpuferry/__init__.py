"""Copy between GPUs by the fastest route proven correct on this machine.

`copy(dst, src)` takes PyTorch, CuPy, PyCUDA, Numba, PyOpenCL and NumPy arrays in any mix, and
JAX arrays as a source. `gpuferry.ddp` has the hook for PyTorch's DistributedDataParallel.
"""

from . import _exit  # noqa: F401
from ._buffer import Buffer
from ._comm import Communicator, Peer
from ._copy import copy, copy_async
from ._devices import Device, Explanation, devices, explain, version, warmup
from ._errors import BrokenRouteError, Error, RankFailedError, UnsupportedError
from ._prepared import Prepared
from ._request import Report, Request

__all__ = [
    "BrokenRouteError",
    "Buffer",
    "Communicator",
    "Device",
    "Error",
    "Explanation",
    "Peer",
    "Prepared",
    "RankFailedError",
    "Report",
    "Request",
    "UnsupportedError",
    "copy",
    "copy_async",
    "devices",
    "explain",
    "version",
    "warmup",
]
