"""Gradient averaging for PyTorch's DistributedDataParallel.

model = DistributedDataParallel(model)
gpuferry.ddp.register(model, gpuferry.Communicator.from_torch())
"""

from concurrent.futures import ThreadPoolExecutor

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from ._buffer import Buffer
from ._comm import Communicator


class HookState:
    """What `average_hook` keeps between steps."""

    def __init__(self, ranks: Communicator) -> None:
        self.ranks = ranks
        self.buffers: dict[int, Buffer] = {}
        self.waiter = ThreadPoolExecutor(1, thread_name_prefix="gpuferry-ddp")

    def buffer_for(self, index: int, gradients: torch.Tensor) -> Buffer:
        """A buffer that is reused at every step, so that other ranks keep it mapped."""
        kept = self.buffers.get(index)
        place = gradients.data_ptr(), gradients.nbytes
        if kept is None or (kept.view.address, kept.view.nbytes) != place:
            kept = self.buffers[index] = Buffer(gradients)
        return kept


def _average_sparse(ranks: Communicator, gradients: torch.Tensor) -> torch.Tensor:
    """Gathers every rank's entries, as those of an `Embedding(sparse=True)` differ by rank."""
    mine = gradients.detach().coalesce()
    count = mine.values().shape[0]
    counts = torch.empty(ranks.size, dtype=torch.int64)
    ranks.all_gather(counts, torch.tensor([count]))

    def gather(rows: torch.Tensor) -> torch.Tensor:
        padded = rows.new_zeros((max(int(counts.max()), 1), *rows.shape[1:]))
        padded[:count] = rows
        everyone = rows.new_empty((ranks.size, *padded.shape))
        ranks.all_gather(everyone, padded)
        return torch.cat([part[:n] for part, n in zip(everyone, counts.tolist(), strict=True)])

    indices, values = gather(mine.indices().T).T, gather(mine.values()) / ranks.size
    return torch.sparse_coo_tensor(indices, values, mine.shape, check_invariants=False).coalesce()


def average_hook(state: HookState, bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
    """Averages a bucket while the backward pass goes on. It waits for a sparse one."""
    gradients = bucket.buffer()
    devices: list[int | str | torch.device] = [gradients.device] if gradients.is_cuda else []
    ended: torch.futures.Future[torch.Tensor] = torch.futures.Future(devices=devices)
    if gradients.is_sparse:
        ended.set_result(_average_sparse(state.ranks, gradients))
        return ended
    buffer = state.buffer_for(bucket.index(), gradients)
    request = state.ranks.all_reduce(buffer, op="average", wait=False)

    def finish() -> None:
        try:
            request.wait()
        except Exception as error:
            ended.set_exception(error)  # type: ignore[arg-type,unused-ignore]
        else:
            ended.set_result(gradients)

    state.waiter.submit(finish)
    # DDP reads the value in C++, which sees an exception only if a callback has raised it.
    return ended.then(lambda done: done.value())


def register(model: DistributedDataParallel, ranks: Communicator) -> None:
    model.register_comm_hook(HookState(ranks), average_hook)
