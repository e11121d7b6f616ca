/* A prepared transfer is captured into the caller's CUDA graph whole, or refused. */
#include "conformance/suite.h"
#include "support/notice.h"
#include "support/sequence.h"

enum { REPLAYS = 4, STALE = 2 };

typedef struct recording {
    lane work;
    CUgraph graph;
    CUgraphExec executable;
} recording;

/* In the strictest mode. The stream's context is current until recording_close(). */
static void recording_begin(recording *self, const site *gpu)
{
    lane_open(&self->work, gpu, LANE_CREATED);
    assert_driver(cu.CtxPushCurrent(gpu->cuda));
    assert_driver(cu.StreamBeginCapture(self->work.stream.handle, CU_STREAM_CAPTURE_MODE_GLOBAL));
}

static void recording_end(recording *self)
{
    assert_driver(cu.StreamEndCapture(self->work.stream.handle, &self->graph));
    assert_driver(cu.GraphInstantiateWithFlags(&self->executable, self->graph, 0));
}

static void replay(const recording *self)
{
    assert_driver(cu.GraphLaunch(self->executable, self->work.stream.handle));
    assert_driver(cu.StreamSynchronize(self->work.stream.handle));
}

static void recording_close(recording *self)
{
    assert_driver(cu.GraphExecDestroy(self->executable));
    assert_driver(cu.GraphDestroy(self->graph));
    assert_driver(cu.CtxPopCurrent(&(CUcontext){NULL}));
    lane_close(&self->work);
}

/* The capture is ended before any verdict, lest a failure leave it open for later tests. */
static void record(recording *self, const site *gpu, ferry_prepared *set, const parcel *first)
{
    recording_begin(self, gpu);
    ferry_status status = ferry_prepared_start(set, &self->work.stream);
    recording_end(self);
    if (status != FERRY_OK)
        parcel_check(first, status);
}

static void check_replays(const rig *shared, const site *dst, const site *src, ferry_route route)
{
    static uint64_t seed;
    parcel parcels[PARCEL_KINDS];
    for (parcel_kind kind = 0; kind < PARCEL_KINDS; kind++) {
        /* Host threads pack a host buffer's short pieces. */
        parcel_kind shape = dst->cuda && src->cuda ? kind : PARCEL_FLAT;
        parcels[kind] = parcel_random(shape, first_seed() + seed++, 900 * KIB);
        parcels[kind].options.route = route;
        parcels[kind].options.chunk_size = seed % 2 * 32 * KIB;
        parcel_open(&parcels[kind], dst, src);
    }
    ferry_prepared *set = prepare_parcels(shared->context, parcels, PARCEL_KINDS);
    block_fill(&parcels[0].dst, STALE);
    recording captured;
    record(&captured, src->cuda ? src : dst, set, parcels);
    require(block_holds(&parcels[0].dst, STALE));

    for (int round = 0; round < REPLAYS; round++) {
        for (parcel_kind kind = 0; kind < PARCEL_KINDS; kind++)
            parcel_load(&parcels[kind]);
        ferry_status status = FERRY_OK;
        if (round == 1) { /* the set itself still runs, and then the graph does without it */
            assert_ok(ferry_prepared_start(set, NULL));
            status = ferry_prepared_wait(set, PATIENCE_MS);
            ferry_prepared_release(set);
        } else {
            replay(&captured);
        }
        for (parcel_kind kind = 0; kind < PARCEL_KINDS; kind++)
            parcel_check(&parcels[kind], status);
    }
    recording_close(&captured);
    for (parcel_kind kind = 0; kind < PARCEL_KINDS; kind++)
        parcel_close(&parcels[kind]);
}

static bool cuda_reaches(const site *place, const site *gpu)
{
    return place->cuda || place->allocation.pinned_for == gpu->device;
}

static void check_all_replays(const rig *shared)
{
    const site *gpu = rig_need(shared, FERRY_API_CUDA, 0);
    FOR_EACH_PAIR (shared, dst, src) {
        if (!cuda_reaches(dst, gpu) || !cuda_reaches(src, gpu) || (!dst->cuda && !src->cuda))
            continue;
        FOR_EACH_ROUTE (route) {
            /* The CPU carries the other half of a host buffer's trip through a ring. */
            bool needs_host = (!dst->cuda || !src->cuda) && route != FERRY_ROUTE_LOCAL;
            if (!needs_host && check_copy(dst, src, KIB, route))
                check_replays(shared, dst, src, route);
        }
    }
}

TEST(replays_deliver_fresh_data_by_every_route)
{
    check_all_replays(usual_rig());
}

TEST(a_graph_does_not_depend_on_the_staging_limit)
{
    const site *gpu = rig_need(tight_rig(), FERRY_API_CUDA, 0);
    check_replays(tight_rig(), gpu, gpu, FERRY_ROUTE_STAGED);
}

TEST(the_copy_lies_between_the_nodes_around_it)
{
    const site *gpu = rig_need(usual_rig(), FERRY_API_CUDA, 0);
    parcel sent = parcel_of_range(0, 0, 2 * MIB);
    sent.options.route = FERRY_ROUTE_STAGED;
    parcel_open(&sent, gpu, gpu);
    block produced = block_alloc(gpu, sent.src.size);
    block stale = block_alloc(gpu, sent.src.size);
    block consumed = block_alloc(gpu, sent.dst.size);
    block_fill(&stale, STALE);
    ferry_prepared *set = prepare_parcels(usual_rig()->context, &sent, 1);

    recording captured;
    recording_begin(&captured, gpu);
    lane_copy(&captured.work, &sent.src, &produced);
    ferry_status status = ferry_prepared_start(set, &captured.work.stream);
    lane_copy(&captured.work, &sent.src, &stale);
    lane_copy(&captured.work, &consumed, &sent.dst);
    recording_end(&captured);
    ferry_prepared_release(set);
    for (int round = 0; round < REPLAYS; round++) {
        parcel_load(&sent);
        block_write(&produced, 0, sent.source, produced.size);
        block_fill(&sent.src, STALE);
        replay(&captured);
        parcel_check_result(&sent, status, &consumed);
    }
    recording_close(&captured);
    block_release(&consumed);
    block_release(&stale);
    block_release(&produced);
    parcel_close(&sent);
}

TEST(a_graph_holds_its_buffers_until_it_is_destroyed)
{
    static notice released;
    const site *gpu = rig_need(usual_rig(), FERRY_API_CUDA, 0);
    parcel sent = noticed_parcel(gpu, &released);
    ferry_prepared *set = prepare_parcels(usual_rig()->context, &sent, 1);
    recording captured;
    record(&captured, gpu, set, &sent);
    ferry_prepared_release(set);
    block_release(&sent.src);

    replay(&captured);
    parcel_check_result(&sent, FERRY_OK, &sent.dst);
    assert_int_equal(atomic_load(&released), 0);
    recording_close(&captured);
    notice_await(&released);
    parcel_close(&sent);
}

/* The set's first copy could be captured, and must not be. The caller's own node survives. */
static void check_refused(const site *gpu, const site *other, ferry_compression compression)
{
    parcel parcels[] = {parcel_of_range(0, 0, MIB), parcel_of_range(0, 0, MIB)};
    parcels[1].options.type = FERRY_TYPE_BF16;
    parcels[1].options.compression = compression;
    parcel_open(&parcels[0], gpu, gpu);
    parcel_open(&parcels[1], other, gpu);
    ferry_prepared *set = prepare_parcels(usual_rig()->context, parcels, COUNT_OF(parcels));
    block own = block_alloc(gpu, parcels[0].dst.size);
    block_fill(&parcels[0].dst, STALE);
    block_fill(&parcels[1].dst, STALE);
    block_fill(&own, STALE + 1);

    recording captured;
    recording_begin(&captured, gpu);
    ferry_status status = ferry_prepared_start(set, &captured.work.stream);
    lane_copy(&captured.work, &own, &parcels[0].dst);
    recording_end(&captured);
    assert_refused(status, FERRY_UNSUPPORTED, "copy 1 cannot be captured");
    replay(&captured);
    require(block_holds(&own, STALE) && block_holds(&parcels[0].dst, STALE) &&
            block_holds(&parcels[1].dst, STALE));
    recording_close(&captured);

    parcel_load(&parcels[1]);
    assert_ok(ferry_prepared_start(set, NULL));
    parcel_check(&parcels[1], ferry_prepared_wait(set, PATIENCE_MS));
    ferry_prepared_release(set);
    block_release(&own);
    parcel_close(&parcels[1]);
    parcel_close(&parcels[0]);
}

TEST(copies_that_need_the_host_are_refused)
{
    const site *gpu = rig_need(usual_rig(), FERRY_API_CUDA, 0);
    check_refused(gpu, usual_rig()->sites, FERRY_COMPRESS_OFF);
    check_refused(gpu, gpu, FERRY_COMPRESS_ON);
}

TEST(copies_to_opencl_are_refused)
{
    check_refused(rig_need(usual_rig(), FERRY_API_CUDA, 0),
                  rig_need(usual_rig(), FERRY_API_OPENCL, 0), FERRY_COMPRESS_OFF);
}

int run_graphs(void)
{
    const struct CMUnitTest graphs[] = {
        cmocka_unit_test(replays_deliver_fresh_data_by_every_route),
        cmocka_unit_test(a_graph_does_not_depend_on_the_staging_limit),
        cmocka_unit_test(the_copy_lies_between_the_nodes_around_it),
        cmocka_unit_test(a_graph_holds_its_buffers_until_it_is_destroyed),
        cmocka_unit_test(copies_that_need_the_host_are_refused),
        cmocka_unit_test(copies_to_opencl_are_refused),
    };
    return cmocka_run_group_tests(graphs, NULL, NULL);
}
