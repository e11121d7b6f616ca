"""Which stream orders a copy, with PyTorch's and CuPy's notion of a current one."""

import sys
import types
from contextlib import contextmanager
from ctypes import byref, c_uint64, c_void_p

import pytest
from libraries import need_real_cuda
from stand_in import Array

import gpuferry
from gpuferry._arrays import view_of


@contextmanager
def capture(driver, stream, graph):
    with driver.on(0):
        driver.call("cuStreamBeginCapture_v2", c_void_p(stream), 0)
        try:
            yield
        finally:
            driver.call("cuStreamEndCapture", c_void_p(stream), byref(graph))


def test_a_start_joins_the_capture_of_the_arrays_current_stream(stand_in):
    dst, src, side = stand_in.array(0, 0), stand_in.array(0, 1), stand_in.stream(0)
    transfer, graph, runnable = gpuferry.Prepared([(dst, src)]), c_void_p(), c_void_p()
    with capture(stand_in, side, graph):
        dst.stream = src.stream = side
        transfer.start()
    assert dst.values() == {0}
    gpuferry.copy(src, stand_in.array(0, 2))
    with stand_in.on(0):
        stand_in.call("cuGraphInstantiateWithFlags", byref(runnable), graph, c_uint64(0))
        stand_in.call("cuGraphLaunch", runnable, c_void_p(side))
        assert dst.values() == {2}
        stand_in.call("cuGraphExecDestroy", runnable)
        stand_in.call("cuGraphDestroy", graph)


def test_a_start_that_cannot_be_captured_is_refused(stand_in):
    dst, side, graph = stand_in.array(0, 0), stand_in.stream(0), c_void_p()
    transfer = gpuferry.Prepared([(dst, bytearray(4096))])
    dst.stream = side
    with capture(stand_in, side, graph), pytest.raises(gpuferry.UnsupportedError, match="captured"):
        transfer.start()
    stand_in.call("cuGraphDestroy", graph)


def test_a_start_inside_pytorchs_graph_is_replayed():
    torch = pytest.importorskip("torch")
    try:
        need_real_cuda()
    except LookupError as error:
        pytest.skip(str(error))
    dst, src = torch.zeros(999, device="cuda"), torch.ones(999, device="cuda")
    transfer, graph = gpuferry.Prepared([(dst, src)]), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        src += 1
        transfer.start()
    for expected in 2, 3:
        graph.replay()
        assert dst.unique().tolist() == [expected]


def test_a_cupy_array_takes_the_stream_of_its_own_device(stand_in, monkeypatch):
    streams = [types.SimpleNamespace(ptr=stand_in.stream(device)) for device in (0, 1)]

    class CuPyArray(Array):
        device = types.SimpleNamespace(id=1)
        stream = streams[0].ptr  # CuPy's interface names that of the current device

    cuda = types.SimpleNamespace(get_current_stream=lambda device_id=0: streams[device_id])
    monkeypatch.setitem(sys.modules, "cupy", types.SimpleNamespace(ndarray=CuPyArray, cuda=cuda))
    array = stand_in.array(1, 9, CuPyArray)
    assert (view_of(array).stream[1], array.values()) == (streams[1].ptr, {9})
