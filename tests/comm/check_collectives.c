/*
 * Usage: mpirun -n N check_collectives [DEVICE,DEVICE...] [LARGE-BYTES]
 *
 * Checks every collective, type and reduction against MPI on host copies. The ranks take the
 * devices in turn. Rank 0 prints a digest of all the results, which every run with those ranks must
 * repeat.
 */
#include <inttypes.h>
#include <stdio.h>

#include <gpuferry/mpi.h>

#include "base/text.h"
#include "comm/elements.h"
#include "comm/rank_procs.h"

typedef enum call {
    REDUCE,
    ALL_REDUCE,
    REDUCE_SCATTER,
    BROADCAST,
    ALL_GATHER,
    ALL_TO_ALL,
    CALLS
} call;

/* Around each range, and no multiple of a kernel's vector. */
enum { MARGIN = 24, SMALL_COUNT = 37, RING_BYTES = 140000 };

typedef struct collective_case {
    call what;
    ferry_type type;
    ferry_reduction reduction;
    size_t count;
    bool in_place;
    int root;
    /* In bytes. In place, the smaller range lies inside the larger. */
    size_t part, src_size, dst_size, src_offset, dst_offset;
} collective_case;

static const location *place;
static ferry_comm *comm;
static int rank, ranks, cases;
static uint64_t digest;

static uint64_t hash(uint64_t state, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        state = (state ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    return state;
}

static void fail_case(const collective_case *t, const char *fault, size_t at)
{
    static const char *const names[CALLS] = {"reduce",    "all-reduce", "reduce-scatter",
                                             "broadcast", "all-gather", "all-to-all"};
    fail_test("rank %d on %s: %s of %zu, type %d, reduction %d, root %d, %s place: %s (%zu)", rank,
              place->name, names[t->what], t->count, t->type, t->reduction, t->root,
              t->in_place ? "in" : "out of", fault, at);
}

static void lay_out(collective_case *t)
{
    t->part = t->count * width_of(t->type);
    t->src_size =
        t->part * (t->what == REDUCE_SCATTER || t->what == ALL_TO_ALL ? (size_t)ranks : 1);
    t->dst_size = t->part * (t->what == ALL_GATHER || t->what == ALL_TO_ALL ? (size_t)ranks : 1);
    t->in_place |= t->what == BROADCAST;
    size_t own_part = t->in_place ? (size_t)rank * t->part : 0;
    t->src_offset = MARGIN + (t->what == ALL_GATHER ? own_part : 0);
    t->dst_offset = MARGIN + (t->what == REDUCE_SCATTER ? own_part : 0);
}

static ferry_status make_call(const collective_case *t, ferry_buffer *dst, ferry_buffer *src)
{
    size_t to = t->dst_offset;
    size_t from = t->src_offset;
    switch (t->what) {
    case REDUCE:
        return ferry_reduce(comm, rank == t->root ? dst : NULL, to, src, from, t->count, t->type,
                            t->reduction, t->root, NULL, NULL);
    case ALL_REDUCE:
        return ferry_all_reduce(comm, dst, to, src, from, t->count, t->type, t->reduction, NULL,
                                NULL);
    case REDUCE_SCATTER:
        return ferry_reduce_scatter(comm, dst, to, src, from, t->count, t->type, t->reduction, NULL,
                                    NULL);
    case BROADCAST:
        return ferry_broadcast(comm, dst, to, t->count, t->type, t->root, NULL, NULL);
    case ALL_GATHER:
        return ferry_all_gather(comm, dst, to, src, from, t->count, t->type, NULL, NULL);
    default:
        return ferry_all_to_all(comm, dst, to, src, from, t->count, t->type, NULL, NULL);
    }
}

static void check_reduced(const collective_case *t, const void *input, const void *found,
                          size_t size)
{
    size_t checked = size / width_of(t->type);
    size_t first = t->what == REDUCE_SCATTER ? (size_t)rank * t->count : 0;
    size_t wrong = elements_compare(t->type, t->reduction, input, t->src_size / width_of(t->type),
                                    found, first, checked);
    if (wrong < checked)
        fail_case(t, "an element differs from MPI's", wrong);
    if (t->what != ALL_REDUCE)
        return;
    uint64_t own = hash(0, found, size);
    uint64_t first_rank = own;
    MPI_Bcast(&first_rank, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
    if (own != first_rank)
        fail_case(t, "the bits differ from rank 0's", 0);
}

/* Turns `expected` from the destination's old bytes into its new ones. */
static void move_by_mpi(const collective_case *t, const void *input, void *expected)
{
    int part = (int)t->part;
    if (t->what == BROADCAST)
        MPI_Bcast(expected, part, MPI_BYTE, t->root, MPI_COMM_WORLD);
    else if (t->what == ALL_GATHER)
        MPI_Allgather(input, part, MPI_BYTE, expected, part, MPI_BYTE, MPI_COMM_WORLD);
    else
        MPI_Alltoall(input, part, MPI_BYTE, expected, part, MPI_BYTE, MPI_COMM_WORLD);
}

static unsigned char *read_all(const test_buffer *source)
{
    unsigned char *bytes = malloc(source->size);
    require(bytes);
    test_buffer_read(source, 0, bytes, source->size);
    return bytes;
}

static void call_and_check(const collective_case *t, const void *input, const test_buffer *dst,
                           const test_buffer *src)
{
    unsigned char *expected = read_all(dst);
    if (make_call(t, dst->buffer, src->buffer) != FERRY_OK)
        fail_case(t, ferry_last_error(), 0);
    unsigned char *found = read_all(dst);
    unsigned char *source = read_all(src);
    if (t->what >= BROADCAST) {
        move_by_mpi(t, input, expected + t->dst_offset);
    } else {
        size_t size = t->what == REDUCE && rank != t->root ? 0 : t->dst_size;
        check_reduced(t, input, found + t->dst_offset, size);
        memcpy(expected + t->dst_offset, found + t->dst_offset, size);
    }
    if (memcmp(found, expected, dst->size) != 0)
        fail_case(t, "the destination or the bytes around it are wrong", 0);
    if (!t->in_place && memcmp(source + t->src_offset, input, t->src_size) != 0)
        fail_case(t, "the source has changed", 0);
    digest = hash(digest, found + t->dst_offset, t->dst_size);
    free(source);
    free(found);
    free(expected);
}

static void run_case(collective_case t)
{
    t.root = cases++ / 3 % ranks;
    lay_out(&t);
    uint64_t seed = (uint64_t)cases * FERRY_MAX_RANKS + (uint64_t)rank;
    size_t size = max_size(t.src_size, t.dst_size) + MARGIN + MARGIN;
    test_buffer dst = test_buffer_alloc(place, size);
    test_buffer src = t.in_place ? dst : test_buffer_alloc(place, size);
    void *input = elements_create(t.type, t.src_size / width_of(t.type), seed);
    test_buffer_fill(&dst, ~seed);
    test_buffer_write(&src, t.src_offset, input, t.src_size);
    call_and_check(&t, input, &dst, &src);
    free(input);
    if (!t.in_place)
        test_buffer_release(&src);
    test_buffer_release(&dst);
}

/* About `bytes` in the larger buffer, and no multiple of 2, 3 or 5. */
static size_t count_for(call what, ferry_type type, size_t bytes)
{
    bool in_parts = what == REDUCE_SCATTER || what >= ALL_GATHER;
    return round_up(bytes / width_of(type) / (in_parts ? (size_t)ranks : 1), 30) + 1;
}

/* Among many ranks each kind of call is small one way and large the other, to save time. */
static void run_call(call what, size_t large_bytes)
{
    bool reduces = what < BROADCAST;
    for (ferry_type type = reduces ? FERRY_TYPE_BF16 : FERRY_TYPE_BYTES; type <= FERRY_TYPE_INT64;
         type++) {
        for (ferry_reduction how = FERRY_SUM; how <= (reduces ? FERRY_AVERAGE : FERRY_SUM); how++) {
            for (int way = 0; way < (ranks <= 2 ? 4 : 2); way++) {
                size_t count = way % 2 ? count_for(what, type, RING_BYTES) : SMALL_COUNT;
                run_case((collective_case){what, type, how, count,
                                           .in_place = (way + way / 2 + type + how) % 2});
            }
        }
    }
    size_t counts[] = {0, 1, count_for(what, FERRY_TYPE_FP32, large_bytes)};
    for (size_t i = 0; i < 2 * COUNT_OF(counts); i++)
        run_case(
            (collective_case){what, FERRY_TYPE_FP32, FERRY_SUM, counts[i / 2], .in_place = i % 2});
}

/* The others' barriers cannot end before rank 0 has entered its own. */
static void check_barrier(void)
{
    ferry_request *request = NULL;
    if (rank > 0) {
        assert_ok(ferry_barrier(comm, NULL, &request));
        assert_int_equal(ferry_request_wait(request, 30), FERRY_TIMEOUT);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    assert_ok(rank > 0 ? ferry_request_wait(request, FERRY_WAIT_FOREVER)
                       : ferry_barrier(comm, NULL, NULL));
    ferry_request_release(request);
}

int main(int argc, char **argv)
{
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    size_t large_bytes = 1200000;
    require(argc < 3 || text_to_size(argv[2], &large_bytes));
    char name[32];
    pick_device(argc > 1 ? argv[1] : "cuda:0", rank, name, sizeof name);
    static fixture machine;
    fixture_open(&machine, NULL, name);
    place = &machine.locations[strcmp(name, "host") != 0];
    ferry_comm_options options = {sizeof options, .device = place->device};
    assert_ok(ferry_comm_create_mpi(machine.context, MPI_COMM_WORLD, &options, &comm));

    for (call what = 0; what < CALLS; what++)
        run_call(what, large_bytes);
    check_barrier();
    MPI_Allreduce(MPI_IN_PLACE, &digest, 1, MPI_UINT64_T, MPI_BXOR, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%d calls on %d ranks match MPI; digest %016" PRIx64 "\n", cases, ranks, digest);
    assert_ok(ferry_comm_destroy(comm));
    fixture_close(&machine);
    return MPI_Finalize();
}
