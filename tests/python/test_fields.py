"""A view of some fields has the other fields in its gaps."""

import numpy as np
import pytest

import gpuferry

INNER = np.dtype([("u", "u1"), ("v", "u2"), ("w", "u1")])
FIELDS = [("a", "u1"), ("b", "u1"), ("c", "i4"), ("inner", INNER, 2), ("e", "f8")]


def start_and_wait(dst, src):
    transfer = gpuferry.Prepared([(dst, src)])
    transfer.start()
    transfer.wait()


def random_records(rng, dtype):
    records = np.zeros((4, 6), dtype)
    records.view(np.uint8)[:] = rng.integers(0, 100, records.view(np.uint8).shape)
    return records


@pytest.mark.parametrize("call", [gpuferry.copy, start_and_wait])
@pytest.mark.parametrize("align", [False, True])
@pytest.mark.parametrize(
    "pick",
    [
        lambda x: x[["a", "c", "inner", "e"]],
        lambda x: x[["e", "b"]][::-1, ::2],
        lambda x: x[["c"]].T,
        lambda x: x["inner"][["u", "w"]],
        lambda x: x[["a", "e"]][1, 2, ...],
    ],
)
def test_the_other_fields_keep_their_values(rng, call, align, pick):
    dst, src = (random_records(rng, np.dtype(FIELDS, align=align)) for _ in range(2))
    expected = dst.copy()
    pick(expected)[...] = pick(src)
    call(pick(dst), pick(src))
    np.testing.assert_array_equal(dst, expected)


def test_a_report_counts_every_field(rng):
    dst, src = (random_records(rng, FIELDS)[["a", "e"]] for _ in range(2))
    assert gpuferry.copy_async(dst, src).report().bytes == dst.size * 9


def test_messages_take_padding_and_refuse_hidden_fields(rng):
    dst, src = (random_records(rng, np.dtype(FIELDS, align=True)) for _ in range(2))
    with gpuferry.Communicator(0, 1, lambda mine: [mine]) as ranks:
        for call in lambda x: ranks.receive(x, 0), ranks.all_to_all:
            with pytest.raises(ValueError, match="some fields"):
                call(dst[["a", "c", "inner", "e"]])
        ranks.all_gather(dst, src)
    np.testing.assert_array_equal(dst, src)
