"""Arrays as the library's buffers."""

from ctypes import byref
from typing import Any

from ._arrays import view_of
from ._native import CUDA, Handle, context, error_for, lib


class Buffer:
    """An array wrapped once, which every function takes in place of the array.

    That keeps what gpuferry has set up for it between calls: the mapping in other ranks, and the
    pinned memory for an array in a PyCUDA context. Release it before that context goes.
    """

    __slots__ = ("array", "handle", "offset", "view")

    def __init__(self, array: Any) -> None:
        self.handle = handle = Handle()
        self.array = array
        self.view = view = view_of(array)
        if view.cl_mem:
            self.offset = view.address
            status = lib.ferry_buffer_wrap_opencl(
                context(), view.cl_mem, view.stream[1], None, byref(handle)
            )
        else:
            low, size = view.extent()
            self.offset = view.address - low
            on_gpu = view.api == CUDA and size
            wrap = lib.ferry_buffer_wrap_cuda if on_gpu else lib.ferry_buffer_wrap_host
            status = wrap(context(), low, size, None, byref(handle))
        if status:
            raise error_for(status)

    def release(self) -> None:
        """Lets go of the memory. Copies in flight keep it until they end."""
        handle, self.handle = self.handle, _RELEASED
        if handle:
            _release(handle)

    __del__ = release


_RELEASED = Handle()
_release = lib.ferry_buffer_release


def buffer_of(array: Any) -> Buffer:
    if type(array) is not Buffer:
        return Buffer(array)
    if not array.handle:
        raise ValueError("the gpuferry.Buffer has been released")
    now = view_of(array.array)
    if (now.address, now.nbytes, now.cl_mem) != (
        array.view.address,
        array.view.nbytes,
        array.view.cl_mem,
    ):
        raise ValueError("the array's memory has changed since it was wrapped in a Buffer")
    array.view = now  # its current stream may differ from call to call
    return array


def writable_buffer_of(array: Any) -> Buffer:
    buffer = buffer_of(array)
    if buffer.view.readonly:
        raise ValueError("the destination is read-only")
    return buffer
