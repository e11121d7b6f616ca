"""The options of a copy, in the library's terms."""

import functools
from ctypes import byref, c_int
from typing import Any, Literal

from ._native import TYPES, CopyOptions, Stream, check, choice, lib
from ._view import StreamRef

Compress = Literal["auto", "on", "off"]
COMPRESSIONS = ("auto", "on", "off")


def native_stream(stream: StreamRef) -> Stream:
    return Stream(stream[0], 0, stream[1])


def route_number(name: str) -> int:
    number = c_int()
    check(lib.ferry_route_find(name.encode(), byref(number)))
    return number.value


@functools.lru_cache(maxsize=256)
def copy_options(
    dst_stream: StreamRef, src_stream: StreamRef, dtype: str, route: str, compress: str
) -> Any:
    """A reference to options that are never changed, and so can be shared."""
    return byref(
        CopyOptions(
            dst_stream=native_stream(dst_stream),
            src_stream=native_stream(src_stream),
            route=route_number(route),
            type=TYPES.get(dtype, 0),
            compression=choice("compress", compress, COMPRESSIONS),
        )
    )
