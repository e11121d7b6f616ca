/* Trying a pair's routes, and what a failure is likely to mean. */
#include <stdio.h>

#include "base/error.h"
#include "tool/bench/single_device.h"
#include "tool/cmd/doctor/results.h"

/* One pair on one kind of memory. */
typedef struct pass {
    /* Indexed by route. The codec's and the peer link's other uses follow, if they are tried. */
    check checks[ROUTE_COUNT + LINK_USES];
    size_t count;
} pass;

/* A direct copy that loses to staging by less than this may be noise. */
#define SLOW_PEER_SHARE 0.8

#define AVOID_PEER                                                                                 \
    "gpuferry avoids the route, but other software does not: set NCCL_P2P_DISABLE=1 for NCCL and " \
    "UCX_TLS=^cuda_ipc for UCX, and do not enable peer access in your own code."

static const advice peer_corrupts = {
    "route", HTML_FAULT,
    "An IOMMU that translates addresses, ACS on a bridge, or a driver that offers peer access "
    "which the hardware lacks.",
    AVOID_PEER " On bare metal, boot with iommu=pt or with the IOMMU off, and update the driver."};
static const advice peer_corrupts_some_memory = {
    "route", HTML_FAULT,
    "The driver maps this kind of memory wrongly for peers: cuMemAlloc memory arrives intact.",
    "gpuferry avoids the route for this memory. Elsewhere, take buffers that cross GPUs from "
    "cudaMalloc (in PyTorch: the native allocator without expandable segments), or set "
    "NCCL_P2P_DISABLE=1. Update the driver."};
static const advice peer_hangs = {
    "route", HTML_FAULT,
    "ACS on a bridge, or an IOMMU, diverts peer traffic to where nothing answers. A GPU that "
    "another program keeps fully busy can look the same.",
    AVOID_PEER " On bare metal, turn ACS off in the firmware and boot with iommu=pt."};
static const advice peer_crashes = {"route", HTML_FAULT, "A fault in the driver's direct copy.",
                                    AVOID_PEER " Update the driver, and look in dmesg."};
#define AVOID_PEER_KERNELS                                                                    \
    "gpuferry keeps to the copy engines. Set NCCL_P2P_DISABLE=1, and turn off custom "        \
    "all-reduces (in vLLM: --disable-custom-all-reduce). On bare metal, turn ACS off in the " \
    "firmware, boot with iommu=pt, and update the driver."

static const advice peer_kernels_hang = {
    "peer-access", HTML_FAULT,
    "Copies pass but kernels hang: NCCL will hang too. Kernels reach a peer through its BAR, where "
    "ACS, an IOMMU or the driver can lose their traffic.",
    AVOID_PEER_KERNELS};
static const advice peer_kernels_fail = {
    "peer-access", HTML_FAULT,
    "Copies pass but kernels' loads or stores fail: NCCL and custom all-reduces will hang, crash "
    "or "
    "give wrong sums. ACS, an IOMMU or the driver mishandles their traffic.",
    AVOID_PEER_KERNELS};
static const advice ipc_fails = {
    "peer-access", HTML_FAULT,
    "Copies within a process pass, but reads of another process's memory (CUDA IPC) fail.",
    "gpuferry's ranks go through shared memory. Elsewhere, set NCCL_P2P_DISABLE=1 for NCCL and "
    "UCX_TLS=^cuda_ipc for UCX and MPI. Update the driver."};
static const advice opencl_peer_fails = {
    "route", HTML_FAULT, "The driver advertises cl_amd_copy_buffer_p2p, but it does not work here.",
    "gpuferry avoids the route. Elsewhere, copy through the host in place of "
    "clEnqueueCopyBufferP2PAMD, and set NCCL_P2P_DISABLE=1 for RCCL. Update the driver."};
static const advice optional_route_fails = {
    "route", HTML_FAULT,
    "A fault in the driver's handling of mapped host memory or of buffer migration.",
    "gpuferry avoids the route. Elsewhere, prefer plain reads and writes through pinned memory. "
    "Update the driver."};
static const advice codec_fails = {
    "compression", HTML_FAULT, "The driver miscompiles the codec's kernels, or fails to run them.",
    "gpuferry copies uncompressed between these devices. Update the driver."};
static const advice plain_copy_fails = {
    "route", HTML_FAULT,
    "Even a plain copy fails: a faulty card, link or driver, or a GPU too busy to answer.",
    "Trust no result from these devices. Look in dmesg for Xid and AER errors, reseat the card, "
    "and run doctor again while it is idle."};
static const advice peer_is_slow = {
    "slow-peer", HTML_WARNING,
    "Peer traffic crosses a host bridge or the link between sockets, which many CPUs forward "
    "slowly, or ACS sends it there.",
    "gpuferry takes the faster route. For NCCL, try NCCL_P2P_LEVEL=PXB or NCCL_P2P_DISABLE=1."};
static const advice peer_needs_own_contexts = {
    "single-device", HTML_NOTE,
    "In a context of several devices, AMD's direct copy overwrites bytes outside its range.",
    "To use it, give each GPU a context of its own, or allocate with FERRY_BUFFER_SINGLE_DEVICE."};
static const advice not_tried = {
    "untried", HTML_WARNING, "No test process could run, so nothing is known of these routes.",
    "Copies stay staged. Remove the cause, or run doctor with GPUFERRY_PROOF=fallback to try them "
    "in its own process."};

static void read_check(const probe_buffers *buffers, check *made)
{
    html_point rates[CHECK_SIZES];
    ferry_copy_options copy = made->compressed ? FORCED_CODEC : (ferry_copy_options){0};
    for (size_t i = 0; i < CHECK_SIZES; i++) {
        size_t bytes = 4 * KIB << 2 * i;
        ferry_explanation told;
        bool answered = probe_buffers_explain(buffers, bytes, copy, made->route, &told) == FERRY_OK;
        made->verdict = answered ? told.verdict : FERRY_VERDICT_UNTRIED;
        if (made->verdict != FERRY_VERDICT_OK) {
            snprintf(made->detail, sizeof made->detail, "%s",
                     answered ? told.reason : error_text());
            return;
        }
        rates[i] = (html_point){bytes, told.seconds > 0 ? (double)bytes / told.seconds / 1e9 : 0};
    }
    for (size_t i = 0; i < CHECK_SIZES; i++)
        made->rates[i] = rates[i];
}

/* Adds a check for each other use of the pair's link. */
static void read_link_uses(const probe_buffers *buffers, pass *out)
{
    const check *copies = &out->checks[FERRY_ROUTE_PEER];
    ferry_explanation told;
    if (probe_buffers_explain(buffers, MIB, (ferry_copy_options){0}, FERRY_ROUTE_PEER, &told) !=
        FERRY_OK)
        return;
    const ferry_proof *proofs[LINK_USES] = {[LINK_KERNEL_STORES] = &told.kernel_stores,
                                            [LINK_KERNEL_LOADS] = &told.kernel_loads,
                                            [LINK_IPC] = &told.ipc};
    for (link_use use = LINK_KERNEL_STORES; use < LINK_USES; use++) {
        check *made = &out->checks[out->count++];
        *made = (check){.pair = copies->pair,
                        .memory = copies->memory,
                        .route = copies->route,
                        .use = use,
                        .verdict = proofs[use]->verdict};
        snprintf(made->detail, sizeof made->detail, "%s", proofs[use]->detail);
    }
}

/* A device that lacks the kind of memory has no route for it. */
static void try_memory(device_pair pair, ferry_memory memory, pass *out)
{
    /*
     * The codec's kernels are the same for every kind of memory, so they are tried on one kind
     * only.
     */
    bool with_codec = pair_may_compress(pair) && memory == FERRY_MEMORY_DEFAULT;
    out->count = FERRY_ROUTE_LOCAL;
    for (int route = FERRY_ROUTE_LOCAL; route < ROUTE_COUNT; route++)
        out->checks[out->count++] = (check){.pair = pair, .memory = memory, .route = route};
    if (with_codec)
        out->checks[out->count++] = (check){
            .pair = pair, .memory = memory, .route = FERRY_ROUTE_STAGED, .compressed = true};

    probe_buffers buffers;
    bool with_link = pair.src != pair.dst && pair.src->info.api == FERRY_API_CUDA &&
                     pair.dst->info.api == FERRY_API_CUDA;
    uint32_t flags = FERRY_PROVE_AGAIN | FERRY_PROVE_FAR_END |
                     (with_codec ? FERRY_PROVE_COMPRESSION : 0) |
                     (with_link ? FERRY_PROVE_PEER_ACCESS : 0);
    ferry_status status = probe_buffers_prove(&buffers, pair, memory, flags);
    for (size_t i = FERRY_ROUTE_LOCAL; i < out->count; i++) {
        check *made = &out->checks[i];
        if (status == FERRY_OK) {
            read_check(&buffers, made);
            continue;
        }
        if (status == FERRY_UNSUPPORTED)
            made->verdict = FERRY_VERDICT_UNAVAILABLE;
        snprintf(made->detail, sizeof made->detail, "%s", error_text());
    }
    if (with_link && status == FERRY_OK)
        read_link_uses(&buffers, out);
    probe_buffers_release(&buffers);
}

static void try_peer_apart(doctor_results *self, check *peer)
{
    probe_buffers buffers;
    if (probe_buffers_prove_single(&buffers, peer->pair, FERRY_PROVE_AGAIN) == FERRY_OK)
        read_check(&buffers, peer);
    probe_buffers_release(&buffers);
    if (peer->verdict == FERRY_VERDICT_OK)
        doctor_note(self, &peer_needs_own_contexts,
                    "peer was tried between single-device contexts");
}

/* Whether the route's first check passed, which is the uncompressed one on default memory. */
static bool is_sound(const doctor_results *self, device_pair pair, ferry_route route)
{
    for (const check *each = self->checks; each < self->checks + self->check_count; each++)
        if (each->pair.src == pair.src && each->pair.dst == pair.dst && each->route == route)
            return each->verdict == FERRY_VERDICT_OK;
    return false;
}

static const advice *diagnose(const doctor_results *self, const pass *tried, const check *broken)
{
    const check *copies = &tried->checks[FERRY_ROUTE_PEER];
    if (broken->use != LINK_COPIES && check_is_fault(copies))
        broken = copies; /* one cause explains both */
    if (broken->use == LINK_IPC)
        return &ipc_fails;
    if (broken->use != LINK_COPIES)
        return broken->verdict == FERRY_VERDICT_HANG ? &peer_kernels_hang : &peer_kernels_fail;
    if (broken->compressed && is_sound(self, broken->pair, FERRY_ROUTE_STAGED))
        return &codec_fails;
    if (broken->route == FERRY_ROUTE_LOCAL || broken->route == FERRY_ROUTE_STAGED)
        return &plain_copy_fails;
    if (broken->route != FERRY_ROUTE_PEER)
        return &optional_route_fails;
    if (broken->pair.src->info.api == FERRY_API_OPENCL)
        return &opencl_peer_fails;
    if (broken->verdict == FERRY_VERDICT_CORRUPT)
        return is_sound(self, broken->pair, broken->route) ? &peer_corrupts_some_memory
                                                           : &peer_corrupts;
    return broken->verdict == FERRY_VERDICT_HANG ? &peer_hangs : &peer_crashes;
}

/* Routes that were not tried share their reason, so it is noted once. */
static void record(doctor_results *self, const pass *tried)
{
    const check *untried = NULL;
    for (size_t i = FERRY_ROUTE_LOCAL; i < tried->count; i++) {
        const check *made = &tried->checks[i];
        doctor_add_check(self, made);
        if (check_is_fault(made))
            doctor_note(self, diagnose(self, tried, made), "%s", check_sentence(made).text);
        if (made->verdict == FERRY_VERDICT_UNTRIED)
            untried = made;
    }
    if (untried)
        doctor_note(self, &not_tried, "%s -> %s: %s", untried->pair.src->info.name,
                    untried->pair.dst->info.name, untried->detail);
}

static void compare_peer_with_staged(doctor_results *self, const check checks[ROUTE_COUNT])
{
    const check *peer = &checks[FERRY_ROUTE_PEER];
    const check *staged = &checks[FERRY_ROUTE_STAGED];
    if (check_gbps(peer) > 0 && check_gbps(peer) < SLOW_PEER_SHARE * check_gbps(staged))
        doctor_note(self, &peer_is_slow, "%s -> %s: peer runs at %.2f GB/s, staged at %.2f",
                    peer->pair.src->info.name, peer->pair.dst->info.name, check_gbps(peer),
                    check_gbps(staged));
}

/* Pinned memory has every route that pageable memory has, and shows the link's own rate. */
ferry_memory first_memory_for(device_pair pair)
{
    return pair_has_host(pair) && pair.src != pair.dst ? FERRY_MEMORY_PINNED : FERRY_MEMORY_DEFAULT;
}

bool examine_routes(doctor_results *self, device_pair pair, ferry_memory *memory)
{
    pass tried;
    try_memory(pair, *memory, &tried);
    if (pair_needs_single_device(pair.src->handle, pair.dst->handle))
        try_peer_apart(self, &tried.checks[FERRY_ROUTE_PEER]);
    record(self, &tried);
    if (*memory == first_memory_for(pair))
        compare_peer_with_staged(self, tried.checks);
    if (pair.src == pair.dst || pair.src->info.api != FERRY_API_CUDA ||
        pair.dst->info.api != FERRY_API_CUDA || *memory == FERRY_MEMORY_VIRTUAL)
        return false;
    *memory = *memory == FERRY_MEMORY_POOL ? FERRY_MEMORY_VIRTUAL : FERRY_MEMORY_POOL;
    /*
     * Stop after a hang: each further one would cost a whole time-out, and the pair is known to be
     * faulty.
     */
    for (size_t i = FERRY_ROUTE_LOCAL; i < tried.count; i++)
        if (tried.checks[i].verdict == FERRY_VERDICT_HANG)
            return false;
    return true;
}
