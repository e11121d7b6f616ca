"""PyTorch tensors: their views, and the short way for a blocking copy between two of them."""

import functools
import sys
from collections.abc import Callable, Sequence
from ctypes import byref
from typing import Any

from ._autograd import note_read, note_write
from ._errors import REFUSALS
from ._keep_alive import PointerHold, drop_ended, held
from ._layout import Side, layout_of
from ._native import CUDA, HOST, check, context, lib
from ._options import copy_options
from ._view import NO_STREAM, StreamRef, View


@functools.cache
def _type(dtype: Any) -> tuple[str, int]:
    name = str(dtype).removeprefix("torch.")
    if name.startswith(("qint", "quint")):
        raise TypeError("a quantized tensor's scale is not among its bytes: copy its int_repr()")
    return name, dtype.itemsize


@functools.cache
def _getters() -> tuple[Callable[[], int], Callable[[int], int]]:
    """PyTorch's private getters of the current device and stream; the public ones are slow."""
    torch = sys.modules["torch"]
    device = getattr(torch._C, "_cuda_getDevice", torch.cuda.current_device)
    stream = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    return device, stream or (lambda index: int(torch.cuda.current_stream(index).cuda_stream))


def current_torch_stream() -> StreamRef:
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return NO_STREAM
    current_device, current_stream = _getters()
    return CUDA, current_stream(current_device())


def _reach(shape: Sequence[int], strides: Sequence[int]) -> int:
    """Elements from the first to past the last. PyTorch has no negative strides."""
    if 0 in shape:
        return 0
    return 1 + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))


def _place(tensor: Any, reach: int, itemsize: int) -> tuple[int, int, StreamRef]:
    """The API and address of its memory, and the stream that may be using it."""
    if tensor.is_conj() or tensor.is_neg():
        raise ValueError("the tensor has a lazy conjugation or negation: resolve that first")
    on_gpu = tensor.is_cuda
    if not on_gpu and not tensor.is_cpu:
        raise TypeError(f"a tensor on {tensor.device} is neither host nor CUDA memory")
    # PyTorch lets a storage shrink under its views. Without one, an address is the offset from 0.
    address, offset = tensor.data_ptr(), tensor.storage_offset() * itemsize
    if reach and (
        address == offset or offset + reach * itemsize > tensor.untyped_storage().nbytes()
    ):
        raise ValueError(
            "the tensor has no memory: its storage is freed or too small, or it wraps others"
        )
    current_device, current_stream = _getters()
    if on_gpu:
        return CUDA, address, (CUDA, current_stream(tensor.get_device()))
    if sys.modules["torch"].cuda.is_initialized() and tensor.is_pinned():
        return HOST, address, (CUDA, current_stream(current_device()))  # for non-blocking copies
    return HOST, address, NO_STREAM


def view_of_tensor(tensor: Any) -> View:
    name, itemsize = _type(tensor.dtype)
    if tensor.layout is not sys.modules["torch"].strided or tensor.is_nested:
        raise TypeError("a sparse, nested or opaque tensor is no single array: make it dense first")
    shape, strides = tensor.shape, None if tensor.is_contiguous() else tensor.stride()
    reach = tensor.numel() if strides is None else _reach(shape, strides)
    api, address, stream = _place(tensor, reach, itemsize)
    return View(
        api,
        address,
        shape,
        None if strides is None else [stride * itemsize for stride in strides],
        name,
        itemsize,
        tensor.nbytes,
        stream,
        tensor.untyped_storage(),  # assigning to `data` takes that away from the tensor
        tensor=tensor,
        stream_source=(_getters()[1], tensor.get_device()) if api == CUDA else None,
    )


@functools.lru_cache(maxsize=1024)
def _geometry(
    dtype: Any, shape: tuple[int, ...], dst: tuple[int, ...], src: tuple[int, ...]
) -> tuple[Any, str, int, int, int]:
    """A reference to a region that is never changed, or None; the type; and each side's reach."""
    name, itemsize = _type(dtype)
    sides = (Side(0, [stride * itemsize for stride in strides]) for strides in (dst, src))
    region = layout_of(shape, itemsize, *sides).region()
    reference = None if region is None else byref(region)
    return reference, name, itemsize, _reach(shape, dst), _reach(shape, src)


def copy_tensors(dst: Any, src: Any, route: str, compress: str) -> bool:
    """Copies in one call, without views. False, with nothing done, if the pair needs more."""
    strided = sys.modules["torch"].strided
    if dst.layout is not strided or src.layout is not strided or dst.is_nested or src.is_nested:
        return False
    dtype, shape = dst.dtype, dst.shape
    if dtype is not src.dtype or shape != src.shape:
        return False
    region, name, itemsize, dst_reach, src_reach = _geometry(
        dtype, shape, dst.stride(), src.stride()
    )
    if region is None:
        return False
    dst_api, to, dst_stream = _place(dst, dst_reach, itemsize)
    src_api, start, src_stream = _place(src, src_reach, itemsize)
    options = copy_options(dst_stream, src_stream, name, route, compress)
    note_read(src)
    if held:
        drop_ended()
    status = -1
    try:
        status = lib.ferry_copy_pointers(context(), dst_api, to, src_api, start, region, options)
        check(status)
    finally:
        if status:  # a device may still be running
            PointerHold((dst.untyped_storage(), src.untyped_storage())).drop_if_over()
        if status not in REFUSALS:
            note_write(dst)
    return True
