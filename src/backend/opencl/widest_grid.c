/* Keeping clear of a fault in PoCL's cache of kernels, which internal.h describes. */
#include <string.h>

#include "backend/opencl/internal.h"

/* The codec takes a group for each tile, so this covers its chunks up to 128 MiB. */
enum { WIDEST_GRID = 4096 };

static bool has_the_fault(const opencl_endpoint *at)
{
    const device *on = at->base.device;
    return on->kind == FERRY_DEVICE_CPU && strstr(on->driver, "Portable Computing Language");
}

static ferry_status launch_idle(queue *q, module_id module)
{
    launch call = {.groups = WIDEST_GRID};
    for (size_t i = 0; i < KERNEL_WORDS; i++)
        call.args.word[i] = 1;
    for (call.kernel = 0; call.kernel < KERNEL_COUNT; call.kernel++)
        if (kernel_table[call.kernel].module == module)
            TRY(opencl_launch_locked(q, &call));
    return FERRY_OK;
}

ferry_status opencl_run_widest_grids(opencl_endpoint *at, module_id module)
{
    if (at->ran_widest_grids[module] || !has_the_fault(at))
        return FERRY_OK;
    queue *q;
    TRY(opencl_queue_create(&at->base, &q));
    ferry_status status = opencl_queue_finish(q, launch_idle(q, module));
    opencl_queue_destroy(q);
    at->ran_widest_grids[module] = status == FERRY_OK;
    return status;
}

/* The other kernels share their work among as many groups as there are. */
size_t opencl_groups_for(const opencl_endpoint *at, const launch *call)
{
    bool may_narrow = kernel_table[call->kernel].module != MODULE_CODEC && has_the_fault(at);
    return may_narrow ? min_size(call->groups, WIDEST_GRID) : call->groups;
}
