"""PyTorch tensors: their views, and the short way for a blocking copy between two of them."""

import functools
import sys
from collections.abc import Callable
from ctypes import byref
from typing import Any

from ._layout import Side, layout_of
from ._native import CUDA, HOST, context, lib
from ._options import copy_options
from ._request import failure
from ._view import NO_STREAM, StreamRef, View


@functools.cache
def _type(dtype: Any) -> tuple[str, int]:
    name = str(dtype).removeprefix("torch.")
    if name.startswith(("qint", "quint")):
        raise TypeError("a quantized tensor's scale is not among its bytes: copy its int_repr()")
    return name, dtype.itemsize


@functools.cache
def _stream_getter() -> Callable[[int], int]:
    torch = sys.modules["torch"]
    # The public call builds a Stream object, which takes longer than all the rest of a copy.
    raw: Callable[[int], int] | None = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    return raw or (lambda index: int(torch.cuda.current_stream(index).cuda_stream))


@functools.lru_cache(maxsize=1024)
def _reach(shape: tuple[int, ...], strides: tuple[int, ...]) -> int:
    return 1 + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))


def _check_storage(tensor: Any) -> None:
    """PyTorch lets a storage shrink under its views, which then reach into other memory."""
    size, itemsize = tensor.nbytes, tensor.itemsize
    if not size:
        return
    if not tensor.is_contiguous():
        size = _reach(tensor.shape, tensor.stride()) * itemsize
    offset = tensor.storage_offset() * itemsize
    if tensor.data_ptr() == offset or offset + size > tensor.untyped_storage().nbytes():
        raise ValueError(
            "the tensor has no memory: its storage is freed or too small, or it wraps others"
        )


def _place(tensor: Any) -> tuple[int, StreamRef]:
    """The API of its memory, and the stream that may be using it. Refuses all but plain arrays."""
    torch = sys.modules["torch"]
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise TypeError("a sparse, nested or opaque tensor is no single array: make it dense first")
    if tensor.is_conj() or tensor.is_neg():
        raise ValueError("the tensor has a lazy conjugation or negation: resolve that first")
    on_gpu = tensor.is_cuda
    if not on_gpu and not tensor.is_cpu:
        raise TypeError(f"a tensor on {tensor.device} is neither host nor CUDA memory")
    _check_storage(tensor)
    if on_gpu:
        return CUDA, (CUDA, _stream_getter()(tensor.get_device()))
    cuda = torch.cuda
    if cuda.is_initialized() and tensor.is_pinned():  # a non-blocking copy may be using it
        return HOST, (CUDA, _stream_getter()(cuda.current_device()))
    return HOST, NO_STREAM


def view_of_tensor(tensor: Any) -> View:
    name, itemsize = _type(tensor.dtype)
    api, stream = _place(tensor)
    return View(
        api,
        tensor.data_ptr(),
        tensor.shape,
        None if tensor.is_contiguous() else [s * itemsize for s in tensor.stride()],
        name,
        itemsize,
        tensor.nbytes,
        stream,
        tensor.untyped_storage(),  # assigning to `data` takes that away from the tensor
    )


@functools.lru_cache(maxsize=1024)
def _region(
    shape: tuple[int, ...], itemsize: int, dst: tuple[int, ...], src: tuple[int, ...]
) -> Any:
    """A reference to a region that is never changed, or None. Strides are never negative."""
    sides = (Side(0, [stride * itemsize for stride in strides]) for strides in (dst, src))
    region = layout_of(shape, itemsize, *sides).region()
    return None if region is None else byref(region)


def copy_tensors(dst: Any, src: Any, route: str, compress: str) -> bool:
    """Needs no views and one call. False, with nothing done, if the pair needs more than that."""
    (dst_api, dst_stream), (src_api, src_stream) = _place(dst), _place(src)
    dtype, shape = dst.dtype, dst.shape
    if dtype is not src.dtype or shape != src.shape:
        return False
    name, itemsize = _type(dtype)
    options = copy_options(dst_stream, src_stream, name, route, compress)
    if dst_api == src_api == CUDA and dst.is_contiguous() and src.is_contiguous():
        status = lib.ferry_copy_cuda(context(), dst.data_ptr(), src.data_ptr(), src.nbytes, options)
    elif (region := _region(shape, itemsize, dst.stride(), src.stride())) is not None:
        status = lib.ferry_copy_pointers(
            context(), dst_api, dst.data_ptr(), src_api, src.data_ptr(), region, options
        )
    else:
        return False
    if status:
        raise failure(status, (dst, src))
    return True
