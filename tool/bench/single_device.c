#include "tool/bench/single_device.h"

#include <gpuferry/opencl.h>

#include "backend/opencl/driver.h"

bool peer_needs_single_device(ferry_device *device)
{
    cl_device_id id;
    return ferry_device_opencl_handles(device, &id, NULL) == FERRY_OK &&
           opencl_driver_load() == FERRY_OK && opencl_has_extension(id, "cl_amd_copy_buffer_p2p");
}
