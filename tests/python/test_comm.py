import json
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import gpuferry

TRAIN = Path(__file__).parents[2] / "examples" / "train" / "train.py"


def on_ranks(size, work):
    """Runs `work(communicator)` on a thread for each rank."""
    parts, barrier = [b""] * size, threading.Barrier(size)

    def run(rank):
        def allgather(mine):
            parts[rank] = mine
            barrier.wait()
            everyone = list(parts)
            barrier.wait()
            return everyone

        with gpuferry.Communicator(rank, size, allgather, timeout=30) as ranks:
            return work(ranks)

    with ThreadPoolExecutor(size) as pool:
        return list(pool.map(run, range(size)))


def test_collectives_between_numpy_and_opencl(opencl, rng):
    terms = rng.integers(1, 99, (3, 3, 500)).astype(np.float32)

    def work(ranks):
        queue = opencl.cl.CommandQueue(opencl.queue.context)
        put = (lambda x: opencl.arrays.to_device(queue, x)) if ranks.rank else np.array
        mine = put(terms[ranks.rank])
        out = [put(np.zeros(shape, np.float32)) for shape in [(3, 500)] * 4 + [(3, 3, 500), 500]]
        ranks.all_reduce(out[0], mine)
        ranks.reduce(out[1], mine, op="max", root=1)
        ranks.all_to_all(out[2], mine)
        ranks.broadcast(mine if ranks.rank == 2 else out[3], root=2)
        ranks.all_gather(out[4], mine)
        ranks.reduce_scatter(out[5], mine, op="min")
        ranks.barrier()
        return [each.get() if ranks.rank else each for each in out]

    for rank, out in enumerate(on_ranks(3, work)):
        np.testing.assert_array_equal(out[0], terms.sum(axis=0))
        np.testing.assert_array_equal(out[1], terms.max(axis=0) * (rank == 1))
        np.testing.assert_array_equal(out[2], terms[:, rank])
        np.testing.assert_array_equal(out[3], terms[2] * (rank != 2))
        np.testing.assert_array_equal(out[4], terms)
        np.testing.assert_array_equal(out[5], terms[:, rank].min(axis=0))


def test_strided_messages_both_ways(rng):
    grids = rng.random((2, 5, 6))

    def work(ranks):
        grid, other = grids[ranks.rank].copy(), 1 - ranks.rank
        sending = ranks.send(grid[:, 1], other, tag=4, wait=False)
        ranks.receive(grid[:, 5], other, tag=4)
        sending.wait()
        return grid[:, 5], ranks.peer(other).bytes_sent

    for rank, (halo, sent) in enumerate(on_ranks(2, work)):
        np.testing.assert_array_equal(halo, grids[1 - rank][:, 1])
        assert sent == halo.nbytes


def test_refusals_and_an_abort():
    def work(ranks):
        with pytest.raises(TypeError, match="uint8 cannot be reduced"):
            ranks.all_reduce(np.ones(4, np.uint8))
        with pytest.raises(ValueError, match="2 ranks"):
            ranks.all_gather(np.ones(5), np.ones(2))
        with pytest.raises(ValueError, match="C order"):
            ranks.all_reduce(np.ones((4, 4)).T)
        if ranks.rank == 1:
            ranks.abort("out of data")
        with pytest.raises(gpuferry.RankFailedError, match="rank 1 aborted: out of data"):
            ranks.barrier()

    on_ranks(2, work)


def test_an_exception_in_the_all_gather_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        gpuferry.Communicator(0, 1, lambda _: 1 / 0)


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=200, check=True).stdout


def test_ranks_from_mpi4py():
    pytest.importorskip("mpi4py")
    if not shutil.which("mpirun"):
        pytest.skip("no mpirun")
    program = (
        "import gpuferry, numpy; from mpi4py import MPI\n"
        "ranks = gpuferry.Communicator.from_mpi(MPI.COMM_WORLD)\n"
        "x = numpy.full(3, ranks.rank + 1.0); ranks.all_reduce(x, op='average')\n"
        "assert list(x) == [1.5] * 3; print('exact')"
    )
    local = ["--allow-run-as-root", "--oversubscribe", "--mca", "pml", "ob1"]
    local += ["--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]
    assert run("mpirun", *local, "-n", "2", sys.executable, "-c", program).count("exact") == 2


def test_two_ranks_follow_the_loss_of_one(monkeypatch):
    pytest.importorskip("torch")
    pytest.importorskip("sklearn")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    alone = json.loads(run(sys.executable, TRAIN))
    two = json.loads(run(sys.executable, *launcher, "--nproc-per-node", "2", TRAIN))
    assert (two["ranks"], two["held_out_accuracy"] > 0.85) == (2, True)
    np.testing.assert_allclose(two["losses"], alone["losses"], rtol=1e-4)
