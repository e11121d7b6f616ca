"""libgpuferry through ctypes, which releases the GIL for every call."""

import ctypes
import os
import threading
from ctypes import (
    c_char,
    c_char_p,
    c_double,
    c_int,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)
from pathlib import Path
from typing import Any

from ._errors import BY_STATUS, Error

Handle = c_void_p

BUNDLE = Path(__file__).parent / "native"
SONAME = "libgpuferry.so.0"

NO_API, HOST, CUDA, OPENCL = range(4)
TYPES = {"bfloat16": 1, "float16": 2, "float32": 3, "float64": 4, "int32": 5, "int64": 6}


class Sized(ctypes.Structure):
    """A struct that starts with its own size."""

    def __init__(self, **fields: Any) -> None:
        super().__init__(size=ctypes.sizeof(self), **fields)


class Stream(ctypes.Structure):
    _fields_ = (("api", c_int), ("reserved", c_uint32), ("handle", Handle))


class Report(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("bytes", c_uint64),
        ("wire_bytes", c_uint64),
        ("chunk_size", c_uint64),
        ("seconds", c_double),
        ("route", c_int),
        ("compressed", c_uint32),
    )


class CopyOptions(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("src_stream", Stream),
        ("dst_stream", Stream),
        ("route", c_int),
        ("avoid_routes", c_uint32),
        ("chunk_size", c_size_t),
        ("report", Handle),
        ("type", c_int),
        ("compression", c_int),
    )


class BufferOptions(Sized):
    _fields_ = (
        ("size", c_size_t),
        *((name, Handle) for name in ("pinned_for", "on_release", "on_release_argument")),
        ("memory", c_int),
        ("reserved", c_uint32),
        ("flags", c_uint64),
    )


class Usage(Sized):
    _fields_ = (
        ("size", c_size_t),
        *((name, c_uint64) for name in ("pinned_bytes", "peak_pinned_bytes")),
        *((name, c_uint64) for name in ("driver_allocations", "held_pointers")),
    )


class Strides(ctypes.Structure):
    _fields_ = (("offset", c_size_t), ("row_pitch", c_size_t), ("slice_pitch", c_size_t))


class Region(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("row_bytes", c_size_t),
        ("rows", c_size_t),
        ("slices", c_size_t),
        ("dst", Strides),
        ("src", Strides),
    )


class DeviceInfo(Sized):
    _fields_ = (
        ("size", c_size_t),
        *((name, c_char_p) for name in ("name", "model", "pci", "uuid", "driver")),
        ("memory_bytes", c_uint64),
        ("api", c_int),
        ("kind", c_int),
        ("numa_node", c_int),
        ("index", c_uint32),
    )


class Explanation(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("route", c_int),
        ("verdict", c_int),
        ("seconds", c_double),
        ("chunk_size", c_uint64),
        ("chosen", c_uint32),
        ("compressed", c_uint32),
        ("reason", c_char * 512),
    )


class CommOptions(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("device", Handle),
        ("timeout_ms", c_uint32),
        ("transport", c_int),
    )


class MessageOptions(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("stream", Stream),
        ("type", c_int),
        ("compression", c_int),
        ("flags", c_uint32),
        ("reserved", c_uint32),
    )


class PeerInfo(Sized):
    _fields_ = (
        ("size", c_size_t),
        *((name, c_uint64) for name in ("bytes_sent", "bytes_received", "wire_bytes_sent")),
        ("transport", c_int),
        *((name, c_uint32) for name in ("connected", "over_tcp", "device_memory", "verdict")),
        ("node", c_uint32),
        ("reason", c_char * 512),
    )


AllGather = ctypes.CFUNCTYPE(c_int, Handle, Handle, Handle, c_size_t)

# Parameters, a letter each: pointer, size_t, int, string, int64_t, all-gather callback.
_KINDS: dict[str, Any] = {
    "p": Handle,
    "z": c_size_t,
    "i": c_int,
    "s": c_char_p,
    "l": c_int64,
    "g": AllGather,
}
_GIVE_STATUS = {
    "open": "pp",
    "close": "p",
    "context_usage": "pp",
    "stream_is_capturing": "pp",
    "route_find": "sp",
    "device_find": "psp",
    "device_count": "pp",
    "device_at": "pzp",
    "device_describe": "pp",
    "buffer_alloc": "pzpp",
    "buffer_wrap_host": "ppzpp",
    "buffer_wrap_cuda": "ppzpp",
    "buffer_wrap_opencl": "ppppp",
    "copy": "pzpzzp",
    "copy_async": "pzpzzpp",
    "copy_pointers": "pipippp",
    "copy_region": "pppp",
    "copy_region_async": "ppppp",
    "copy_blocks_async": "pppzpp",
    "request_wait": "pl",
    "request_report": "pp",
    "prove": "ppi",
    "explain": "ppzpip",
    "prepared_create": "pp",
    "prepared_add": "ppzpzzp",
    "prepared_add_region": "ppppp",
    "prepared_add_blocks": "ppppzp",
    "prepared_commit": "p",
    "prepared_start": "pp",
    "prepared_wait": "pl",
    "comm_create": "piigppp",
    "comm_destroy": "p",
    "comm_abort": "ps",
    "comm_peer": "pip",
    "send_region": "pppiipp",
    "receive_region": "pppiipp",
    "broadcast": "ppzziipp",
    "reduce": "ppzpzziiipp",
    "all_reduce": "ppzpzziipp",
    "all_gather": "ppzpzzipp",
    "reduce_scatter": "ppzpzziipp",
    "all_to_all": "ppzpzzipp",
    "barrier": "ppp",
}
_GIVE_NOTHING = {"buffer_release": "p", "request_release": "p", "prepared_release": "p"}
_GIVE_TEXT = {
    "last_error": "",
    "version": "",
    "route_name": "i",
    "verdict_name": "i",
    "transport_name": "i",
}


def _load() -> ctypes.CDLL:
    bundled = BUNDLE / "lib" / SONAME
    library = ctypes.CDLL(str(bundled) if bundled.exists() else SONAME)
    for table, result in ((_GIVE_STATUS, c_int), (_GIVE_NOTHING, None), (_GIVE_TEXT, c_char_p)):
        for name, parameters in table.items():
            function = getattr(library, f"ferry_{name}")
            function.argtypes = [_KINDS[letter] for letter in parameters]
            function.restype = result
    return library


lib = _load()


def text(raw: bytes) -> str:
    return raw.decode(errors="replace")


def error_for(status: int) -> Exception:
    return BY_STATUS.get(status, Error)(text(lib.ferry_last_error()))


def check(status: int) -> None:
    if status:
        raise error_for(status)


def choice(what: str, name: str, names: tuple[str, ...]) -> int:
    """The number of an enumeration's member."""
    if name not in names:
        raise ValueError(f"{what} must be one of {', '.join(names)}, not {name!r}")
    return names.index(name)


class _Process:
    lock = threading.RLock()
    context: Handle | None = None


def context() -> Handle:
    """This process's one context, opened on first use."""
    while (opened := _Process.context) is None:
        with _Process.lock:
            if _Process.context is None:
                opened = Handle()
                check(lib.ferry_open(None, ctypes.byref(opened)))
                _Process.context = opened
    return opened


def detach_context() -> Handle | None:
    """Gives the context for closing. A later call opens a new one."""
    opened, _Process.context = _Process.context, None
    return opened


def _forget_parents_context() -> None:
    _Process.lock = threading.RLock()
    _Process.context = None


os.register_at_fork(after_in_child=_forget_parents_context)
