"""Arrays as the library's buffers."""

from ctypes import byref
from typing import Any

from ._arrays import view_of
from ._keep_alive import KeepAlive
from ._native import CUDA, Handle, HandleOwner, context, error_for, lib


class Buffer(HandleOwner):
    """An array wrapped once, which every function takes in place of the array.

    That keeps what gpuferry has set up for it between calls: the mapping in other ranks, and the
    pinned memory for an array in a PyCUDA context. Release it before that context goes.
    """

    __slots__ = ("_keep_alive", "array", "handle", "offset", "view")

    def __init__(self, array: Any, *, _exported: bool = True) -> None:
        self.handle = handle = Handle()
        self._keep_alive: KeepAlive | None = None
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
            keep_alive = self._keep_alive = KeepAlive(view.keeper) if _exported and on_gpu else None
            status = wrap(
                context(), low, size, keep_alive and byref(keep_alive.options), byref(handle)
            )
        if status:
            raise error_for(status)

    def _release(self, wait: bool) -> None:
        handle, self.handle = self.handle, _RELEASED
        if handle:
            _release(handle)
            if self._keep_alive is not None:
                self._keep_alive.end(wait)

    def release(self) -> None:
        """Lets go of the memory. For CUDA memory it waits, up to 10 s, until that has happened."""
        self._release(wait=True)

    def __del__(self) -> None:
        self._release(wait=False)


_RELEASED = Handle()
_release = lib.ferry_buffer_release


def buffer_of(array: Any, exported: bool = False) -> Buffer:
    """`exported`: another rank may map the memory through CUDA IPC."""
    if type(array) is not Buffer:
        return Buffer(array, _exported=exported)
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


def writable_buffer_of(array: Any, exported: bool = False) -> Buffer:
    buffer = buffer_of(array, exported)
    if buffer.view.readonly:
        raise ValueError("the destination is read-only")
    return buffer
