"""From each library's arrays and streams to views. None of the libraries is imported here."""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ._dlpack import view_of_dlpack
from ._native import CUDA, HOST, OPENCL
from ._tensors import view_of_tensor
from ._view import NO_STREAM, StreamRef, View


@functools.cache
def _numpy_name(dtype: np.dtype[Any]) -> str:
    if dtype.hasobject:
        raise TypeError("an array of Python objects cannot be copied as bytes")
    return dtype.name if dtype.isnative and dtype.names is None else str(dtype)


def _view_of_numpy(array: np.ndarray[Any, Any]) -> View:
    return View(
        HOST,
        array.__array_interface__["data"][0],
        array.shape,
        None if array.flags.c_contiguous else array.strides,
        _numpy_name(array.dtype),
        array.itemsize,
        array.nbytes,
        NO_STREAM,
        array,
        not array.flags.writeable,
    )


def _refuse_masked(array: Any) -> View:
    raise TypeError("a masked array's mask is not among its bytes: copy its data and mask apart")


def _view_of_buffer(array: Any) -> View:
    try:
        exported = memoryview(array)
    except TypeError:
        raise TypeError(
            f"a {type(array).__name__} is no array: it has no __cuda_array_interface__, "
            "no __dlpack__ and no buffer protocol"
        ) from None
    return _view_of_numpy(np.asarray(exported))


def _cupy_stream(array: Any) -> object:
    """CuPy destroys a stream with its last reference, which its arrays do not hold."""
    cupy = sys.modules.get("cupy")
    return cupy.cuda.get_current_stream() if cupy and isinstance(array, cupy.ndarray) else None


def _view_of_cuda_interface(array: Any) -> View:
    interface = array.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise TypeError("a masked CUDA array cannot be copied")
    dtype = getattr(array, "dtype", None)  # the interface has no name for bfloat16
    if not isinstance(dtype, np.dtype):
        dtype = np.dtype(interface["typestr"])
    address, readonly = interface["data"]
    shape = tuple(interface["shape"])
    return View(
        CUDA,
        int(address or 0),
        shape,
        interface.get("strides"),
        _numpy_name(dtype),
        dtype.itemsize,
        math.prod(shape) * dtype.itemsize,
        # Numba and PyCUDA name no stream for work that is still running on the default one.
        (CUDA, int(interface.get("stream") or 0)),
        (array, _cupy_stream(array)),
        bool(readonly),
    )


def _queue_for(array: Any, stream: Any) -> Any:
    return stream if hasattr(stream, "int_ptr") else array.queue


def await_other_queues(array: Any, stream: Any) -> None:
    """Puts a PyOpenCL array's events before later work on `stream`, or on its own queue."""
    if array.events:
        sys.modules["pyopencl"].enqueue_barrier(_queue_for(array, stream), wait_for=array.events)


def _view_of_pyopencl(array: Any) -> View:
    cl = sys.modules["pyopencl"]
    if array.queue is None:
        raise ValueError("the PyOpenCL array has no queue: use with_queue()")
    if array.size and not isinstance(array.base_data, cl.MemoryObjectHolder):
        raise TypeError("a PyOpenCL array in shared virtual memory cannot be copied")
    await_other_queues(array, None)
    return View(
        OPENCL if array.size else HOST,
        array.offset if array.size else 0,
        array.shape,
        None if array.flags.c_contiguous else array.strides,
        _numpy_name(array.dtype),
        array.dtype.itemsize,
        int(array.nbytes),
        (OPENCL, array.queue.int_ptr),
        array,
        cl_mem=array.base_data.int_ptr if array.size else 0,
    )


def mark_in_use(view: View, stream: Any) -> None:
    """Lets PyOpenCL's work on other queues wait for what is now on `stream`, or the array's own."""
    if view.cl_mem:
        array = view.keeper
        array.add_event(sys.modules["pyopencl"].enqueue_marker(_queue_for(array, stream)))


def _view_of_jax(array: Any) -> View:
    view = view_of_dlpack(array)
    view.readonly = True
    return view


def _view_of_other(array: Any) -> View:
    if hasattr(array, "__cuda_array_interface__"):
        return _view_of_cuda_interface(array)
    return view_of_dlpack(array) if hasattr(array, "__dlpack__") else _view_of_buffer(array)


@functools.cache
def _reader_for(kind: type) -> Callable[[Any], View]:
    for module, name, reader in (
        ("torch", "Tensor", view_of_tensor),
        ("numpy.ma", "MaskedArray", _refuse_masked),
        ("numpy", "ndarray", _view_of_numpy),
        ("pyopencl.array", "Array", _view_of_pyopencl),
    ):
        if module in sys.modules and issubclass(kind, getattr(sys.modules[module], name)):
            return reader
    return _view_of_jax if kind.__module__.startswith("jax") else _view_of_other


@functools.cache
def are_tensors(dst: type, src: type) -> bool:
    return _reader_for(dst) is _reader_for(src) is view_of_tensor


def view_of(array: Any) -> View:
    kind: type = type(array)
    return _reader_for(kind)(array)


def stream_of(stream: Any) -> StreamRef:
    """A raw CUDA handle, or any of the libraries' streams and queues."""
    if isinstance(stream, int):
        return CUDA, stream
    if hasattr(stream, "int_ptr"):
        return OPENCL, stream.int_ptr
    if hasattr(stream, "__cuda_stream__"):
        return CUDA, int(stream.__cuda_stream__()[1])
    for attribute in ("cuda_stream", "ptr", "handle"):
        if hasattr(stream, attribute):
            handle = getattr(stream, attribute)
            return CUDA, int(getattr(handle, "value", handle) or 0)
    raise TypeError(f"a {type(stream).__name__} is no CUDA stream or OpenCL queue")
