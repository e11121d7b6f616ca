"""Arrays as the library's buffers."""

from ctypes import byref
from typing import Any

from ._arrays import view_of
from ._keep_alive import BufferHold, drop_ended, drop_soon, held
from ._native import CUDA, Handle, context, error_for, lib
from ._owned import HandleOwner, Owned
from ._view import View

_MAX_RELEASE_WAIT = 10.0


def _wrap(view: View) -> tuple[Owned, BufferHold, int]:
    """The library's buffer, its hold on the array, and the offset of the first element in it."""
    owner = Owned(lib.ferry_buffer_release)
    hold = BufferHold(view.keeper, owner)
    outputs = byref(hold.options), byref(owner.handle)
    if view.cl_mem:
        offset = view.address
        status = lib.ferry_buffer_wrap_opencl(context(), view.cl_mem, view.stream[1], *outputs)
    else:
        low, size = view.extent()
        offset = view.address - low
        on_gpu = view.api == CUDA and size
        wrap = lib.ferry_buffer_wrap_cuda if on_gpu else lib.ferry_buffer_wrap_host
        status = wrap(context(), low, size, *outputs)
    if status:
        error = error_for(status)
        del owner
        hold.drop_if_over()
        raise error
    return owner, hold, offset


class Buffer(HandleOwner):
    """An array wrapped once, which every function takes in place of the array.

    That keeps what gpuferry has set up for it between calls: the mapping in other ranks, and the
    pinned memory for an array in a PyCUDA context. Release it before that context goes.
    """

    __slots__ = ("_hold", "_owner", "array", "offset", "view")

    def __init__(self, array: Any) -> None:
        self.array = array
        self.view = view_of(array)
        self._owner: Owned | None
        self._owner, self._hold, self.offset = _wrap(self.view)

    @property
    def handle(self) -> Handle:
        """The `ferry_buffer`, or a null pointer after the release."""
        owner = self._owner
        return Handle() if owner is None else owner.handle

    def release(self) -> None:
        """Lets go of the memory. For CUDA memory it waits, up to 10 s, until that has happened.

        Calls that have begun, on any thread, carry on.
        """
        wrapped, self._owner = self._owner is not None, None
        if not self._hold.drop_if_over() and wrapped and self.view.api == CUDA:
            drop_soon([self._hold], _MAX_RELEASE_WAIT)

    def __del__(self) -> None:
        self._owner = None
        if hasattr(self, "_hold"):
            self._hold.drop_if_over()


class Operand:
    """An array or a Buffer in one call. `handle` is there from `wrap()` until `release()`."""

    __slots__ = ("_buffer", "handle", "hold", "offset", "owns_hold", "view")

    def __init__(self, array: Any) -> None:
        self.handle: Owned | None = None
        self.hold: BufferHold | None = None
        self.offset = 0
        self._buffer = array if type(array) is Buffer else None
        self.owns_hold = self._buffer is None
        if self.owns_hold:
            self.view = view_of(array)
            return
        self.view = now = view_of(array.array)  # its current stream may differ from call to call
        then = array.view
        if (now.address, now.nbytes, now.cl_mem) != (then.address, then.nbytes, then.cl_mem):
            raise ValueError("the array's memory has changed since it was wrapped in a Buffer")

    def wrap(self) -> None:
        buffer = self._buffer
        if buffer is None:
            self.handle, self.hold, self.offset = _wrap(self.view)
            return
        self.handle, self.hold, self.offset = buffer._owner, buffer._hold, buffer.offset
        if self.handle is None:
            raise ValueError("the gpuferry.Buffer has been released")

    def release(self) -> None:
        """Work that the call has started holds the buffer by itself."""
        if self.handle is not None and self.owns_hold:
            self.handle.release()  # at once, even if a traceback refers to it
        self.handle = self._buffer = None
        if self.hold is not None:
            self.hold.drop_if_over()


def destination(array: Any) -> Operand:
    operand = Operand(array)
    if operand.view.readonly:
        raise ValueError("the destination is read-only")
    return operand


class Wrapped:
    """A `with` block in which the operands have their handles."""

    __slots__ = ("_operands",)

    def __init__(self, *operands: Operand) -> None:
        self._operands = operands

    def __enter__(self) -> None:
        if held:
            drop_ended()
        try:
            for operand in self._operands:
                if operand.handle is None:
                    operand.wrap()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        for operand in self._operands:
            operand.release()
