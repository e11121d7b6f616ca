#include "route/packing.h"

#include "route/route.h"

/* From these sizes on, the copy engines keep the link as busy as a kernel and a second pass do. */
#define LEAST_DRIVER_CALL (512 * KIB)
#define LEAST_DRIVER_ROW ((size_t)2048)
#define LARGEST_DRIVER_PITCH ((size_t)INT32_MAX)

/* A kernel's launch, and its hand-over to or from a copy engine. */
#define SCRATCH_PASS_SECONDS 8e-6

/* Bytes a second that a kernel moves across PCIe one at a time. */
#define MAPPED_BYTEWISE_RATE 1.5e9

#define HOST_TILE (64 * KIB)
enum { WARP = 32, WARP_TILE = 4096, MOST_GROUPS = 1 << 22 };

static const allocation *memory_on(const job *work, side which)
{
    return which == SIDE_SRC ? work->src : work->dst;
}

static bool is_scattered(const job *work, side which)
{
    return work->layout && work->layout->scattered[which];
}

static bool takes_rectangles(const shape *layout)
{
    return !layout->block_count && layout->row_pitch[SIDE_SRC] <= LARGEST_DRIVER_PITCH &&
           layout->row_pitch[SIDE_DST] <= LARGEST_DRIVER_PITCH;
}

static bool driver_wins(const job *work)
{
    const shape *layout = work->layout;
    if (layout->mean_run >= LEAST_DRIVER_CALL)
        return true;
    return takes_rectangles(layout) && layout->row_bytes >= LEAST_DRIVER_ROW &&
           (layout->slices == 1 || layout->row_bytes * layout->rows >= LEAST_DRIVER_CALL);
}

const char *packing_obstacle(method way, const job *work)
{
    if (way != METHOD_LOCAL || !work->layout || on_host(work->src) == on_host(work->dst))
        return NULL;
    if (is_scattered(work, on_host(work->src) ? SIDE_SRC : SIDE_DST) && !driver_wins(work))
        return "host threads must pack runs this short into a ring";
    return NULL;
}

static bool one_kernel_reaches_both(const job *work)
{
    return work->src->endpoint->backend == work->dst->endpoint->backend &&
           work->src->endpoint->native == work->dst->endpoint->native;
}

static packing preferred_packing(method way, const job *work, side which)
{
    if (!is_scattered(work, which))
        return PACKING_NONE;
    bool host = on_host(memory_on(work, which));
    switch (way) {
    case METHOD_LOCAL:
        if (one_kernel_reaches_both(work))
            return PACKING_KERNEL;
        return host || (driver_wins(work) && on_host(work->src) != on_host(work->dst))
                   ? PACKING_DRIVER
                   : PACKING_SCRATCH;
    case METHOD_STAGED:
    case METHOD_STAGED_TWO_RINGS:
        return host ? PACKING_KERNEL : driver_wins(work) ? PACKING_DRIVER : PACKING_SCRATCH;
    case METHOD_ZERO_COPY:
        return PACKING_KERNEL;
    default:
        return PACKING_SCRATCH;
    }
}

double packing_seconds(method way, const job *work)
{
    if (way == METHOD_ZERO_COPY && !work->layout->in_words)
        return (double)work->size / MAPPED_BYTEWISE_RATE;
    return SCRATCH_PASS_SECONDS * ((preferred_packing(way, work, SIDE_SRC) == PACKING_SCRATCH) +
                                   (preferred_packing(way, work, SIDE_DST) == PACKING_SCRATCH));
}

static ferry_status load_kernel(const job *work, side which)
{
    const allocation *memory = memory_on(work, which);
    if (which == SIDE_SRC ? memory->kernels_may_not_read : memory->kernels_may_not_write)
        return fail(FERRY_UNSUPPORTED, "the buffer's flags keep kernels out");
    return memory->endpoint->backend->module_load(memory->endpoint, MODULE_PACK);
}

static ferry_status open_side(const job *work, plan *chosen, side which)
{
    packing *how = &chosen->packing[which];
    *how = preferred_packing(chosen->way, work, which);
    if (*how == PACKING_NONE || *how == PACKING_DRIVER)
        return FERRY_OK;
    ferry_status status = load_kernel(work, which);
    if (status == FERRY_OK && chosen->way == METHOD_LOCAL && *how == PACKING_KERNEL)
        status = load_kernel(work, which == SIDE_SRC ? SIDE_DST : SIDE_SRC);
    if (status == FERRY_OK || (chosen->way != METHOD_LOCAL && chosen->way != METHOD_STAGED &&
                               chosen->way != METHOD_STAGED_TWO_RINGS))
        return status;
    *how = PACKING_DRIVER;
    return FERRY_OK;
}

ferry_status packing_open(const job *work, plan *chosen)
{
    if (!work->layout)
        return FERRY_OK;
    TRY(open_side(work, chosen, SIDE_SRC));
    TRY(open_side(work, chosen, SIDE_DST));
    /* Without flags the kernels overlap only between chunks, which pays from about a MiB on. */
    if (chosen->way == METHOD_ZERO_COPY)
        chosen->tuned =
            (tuning){.chunk = max_size(plan_tuning(METHOD_STAGED, NULL, work->size).chunk, MIB)};
    return FERRY_OK;
}

static bool runs_kernel(const transfer *t, const stage *self)
{
    for (side each = SIDE_SRC; each <= SIDE_DST; each++) {
        if (t->chosen.packing[each] == PACKING_KERNEL ||
            (t->chosen.packing[each] == PACKING_SCRATCH && self->uses_scratch))
            return true;
    }
    return false;
}

static ferry_status upload_blocks(transfer *t, stage *self)
{
    const shape *layout = t->work.layout;
    if (!layout || !layout->block_count || !runs_kernel(t, self) ||
        endpoint_can(self->endpoint, CAN_BE_DEREFERENCED))
        return FERRY_OK;
    return lane_upload_table(t->engine, self->lane, layout->id, layout->blocks,
                             (layout->block_count + 1) * sizeof *layout->blocks);
}

void packing_equip(stage *mover)
{
    mover->set_up = upload_blocks;
}

/* Teams as wide as a run, so that neighbouring work-items touch neighbouring bytes. */
static void divide_work(const shape *layout, const endpoint *at, launch *call)
{
    size_t team = 1;
    size_t tile = HOST_TILE;
    size_t teams_a_group = 1;
    if (!endpoint_can(at, CAN_BE_DEREFERENCED)) {
        while (team < WARP && team * sizeof(u32) < layout->mean_run)
            team *= 2;
        tile = layout->mean_run < WARP_TILE / 4 ? layout->mean_run : WARP_TILE;
        teams_a_group = KERNEL_GROUP_SIZE / team;
    }
    call->args.word[PACK_TEAM] = team;
    call->args.word[PACK_TILE] = tile;
    call->groups =
        (uint32_t)min_size(divide_up(call->args.size, tile * teams_a_group), MOST_GROUPS);
}

/* A shaped end is the place where the whole shape starts. */
typedef struct movement {
    place dst, src;
    unsigned shaped;
} movement;

static ferry_status move_by_kernel(transfer *t, stage *self, const chunk *piece, const movement *m)
{
    const shape *layout = t->work.layout;
    launch call = {.kernel = KERNEL_PACK, .dst = m->dst, .src = m->src, .args.size = piece->size};
    if (layout->block_count)
        call.aux = endpoint_can(self->endpoint, CAN_BE_DEREFERENCED)
                       ? place_on_host(layout->blocks)
                       : place_in(&self->lane->table, 0);
    shape_describe(layout, &call.args);
    call.args.word[PACK_BEGIN] = piece->offset;
    call.args.word[PACK_SHAPED] = m->shaped;
    divide_work(layout, self->endpoint, &call);
    return self->endpoint->backend->launch(self->lane->queue, &call);
}

/* The whole rows from `position` on that one rectangle can take, within a slice and the chunk. */
static size_t whole_rows(const shape *layout, size_t position, size_t left)
{
    if (!takes_rectangles(layout) || position % layout->row_bytes != 0)
        return 0;
    return min_size(left / layout->row_bytes,
                    layout->rows - position / layout->row_bytes % layout->rows);
}

static ferry_status move_by_driver(transfer *t, stage *self, const chunk *piece, const movement *m)
{
    const shape *layout = t->work.layout;
    const backend *ops = self->endpoint->backend;
    bool rectangles = ops->copy_rectangle && (place_is_host(m->dst) || place_is_host(m->src) ||
                                              m->dst.endpoint == m->src.endpoint);
    for (size_t at = 0, size; at < piece->size; at += size) {
        pack_run run = shape_run_at(layout, piece->offset + at);
        place dst = m->dst;
        place src = m->src;
        dst.offset += m->shaped & PACK_DST ? run.dst : at;
        src.offset += m->shaped & PACK_SRC ? run.src : at;
        size_t rows = rectangles ? whole_rows(layout, piece->offset + at, piece->size - at) : 0;
        size = rows > 1 ? rows * run.size : min_size(run.size, piece->size - at);
        if (rows <= 1) {
            TRY(stage_copy(self, dst, src, size));
            continue;
        }
        rectangle area = {run.size, rows,
                          m->shaped & PACK_DST ? layout->row_pitch[SIDE_DST] : run.size,
                          m->shaped & PACK_SRC ? layout->row_pitch[SIDE_SRC] : run.size};
        TRY(ops->copy_rectangle(self->lane->queue, dst, src, &area));
    }
    return FERRY_OK;
}

static place shape_start(const transfer *t, side which)
{
    return which == SIDE_SRC ? place_in(t->work.src, t->work.src_offset)
                             : place_in(t->work.dst, t->work.dst_offset);
}

ferry_status packing_move(transfer *t, stage *self, const chunk *piece, const place *dst,
                          const place *src)
{
    movement m = {dst ? *dst : chunk_destination(t, piece), src ? *src : chunk_source(t, piece), 0};
    packing how = PACKING_NONE;
    if (!src && !t->gatherer && is_scattered(&t->work, SIDE_SRC)) {
        m.src = shape_start(t, SIDE_SRC);
        m.shaped |= PACK_SRC;
        how = t->chosen.packing[SIDE_SRC];
    }
    if (!dst && !t->scatterer && is_scattered(&t->work, SIDE_DST)) {
        m.dst = shape_start(t, SIDE_DST);
        m.shaped |= PACK_DST;
        how = t->chosen.packing[SIDE_DST];
    }
    if (!m.shaped)
        return stage_copy(self, m.dst, m.src, piece->size);
    return how == PACKING_KERNEL ? move_by_kernel(t, self, piece, &m)
                                 : move_by_driver(t, self, piece, &m);
}

static ferry_status move_through_scratch(transfer *t, stage *self, const chunk *piece, movement *m)
{
    side which = m->shaped == PACK_SRC ? SIDE_SRC : SIDE_DST;
    if (t->chosen.packing[which] == PACKING_SCRATCH)
        return move_by_kernel(t, self, piece, m);
    if (is_scattered(&t->work, which))
        return move_by_driver(t, self, piece, m);
    (which == SIDE_SRC ? &m->src : &m->dst)->offset += piece->offset;
    return stage_copy(self, m->dst, m->src, piece->size);
}

static ferry_status gather(transfer *t, stage *self, const chunk *piece)
{
    movement m = {chunk_scratch(self, piece), shape_start(t, SIDE_SRC), PACK_SRC};
    return move_through_scratch(t, self, piece, &m);
}

static ferry_status scatter(transfer *t, stage *self, const chunk *piece)
{
    movement m = {shape_start(t, SIDE_DST), chunk_scratch(self, piece), PACK_DST};
    return move_through_scratch(t, self, piece, &m);
}

/* Whether the route would copy this side to or from host memory, which its buffer's flags forbid.
 */
static bool needs_go_between(const transfer *t, side which)
{
    const job *work = &t->work;
    if (which == SIDE_SRC ? !work->src->host_may_not_read : !work->dst->host_may_not_write)
        return false;
    return method_route(t->chosen.way) == FERRY_ROUTE_STAGED || on_host(work->src) ||
           on_host(work->dst);
}

static stage *add_scratch_stage(transfer *t, side which, lane_role role, stage_start *start)
{
    if (t->chosen.packing[which] != PACKING_SCRATCH && !needs_go_between(t, which))
        return NULL;
    t->chosen.tuned.chunk = min_size(t->chosen.tuned.chunk, LARGEST_CHUNK);
    stage *added = transfer_add_stage(t, memory_on(&t->work, which)->endpoint, role, start);
    added->uses_scratch = true;
    packing_equip(added);
    return added;
}

void packing_add_gather(transfer *t)
{
    t->gatherer = add_scratch_stage(t, SIDE_SRC, LANE_BEFORE_OUT, gather);
}

void packing_add_scatter(transfer *t)
{
    t->scatterer = add_scratch_stage(t, SIDE_DST, LANE_AFTER_IN, scatter);
}
