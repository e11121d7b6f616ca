/* Messages from and to the stand-in CUDA driver's device memory. */
#include <pthread.h>
#include <stdlib.h>
#include <ucp/api/ucp.h>

#include "backend/cuda/driver.h"
#include "fake_ucx/layer.h"

/* A request's host buffer. */
typedef struct bounce {
    void *request;
    void *device;
    CUcontext context;
    struct bounce *next;
    unsigned char bytes[];
} bounce;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bounce *bounces;

/* NULL for host memory. */
static bounce *bounce_for(const void *data, size_t size)
{
    CUcontext context = NULL;
    unsigned type = 0;
    unsigned asked[] = {CU_POINTER_ATTRIBUTE_CONTEXT, CU_POINTER_ATTRIBUTE_MEMORY_TYPE};
    void *answers[] = {&context, &type};
    if (!cuda_driver_resident() || cuda_driver_load() != FERRY_OK ||
        cu.PointerGetAttributes(2, asked, answers, (CUdeviceptr)data) != CUDA_SUCCESS ||
        type != CU_MEMORYTYPE_DEVICE)
        return NULL;
    bounce *made = malloc(sizeof *made + size);
    if (!made)
        abort();
    *made = (bounce){.device = (void *)data, .context = context};
    fake_ucx_counted.device_bytes += size;
    return made;
}

/* On a stream of its own, since a card's DMA is ordered against none of the program's. */
static void copy(const bounce *self, bool to_device, size_t size)
{
    CUcontext popped;
    CUstream stream;
    CUdeviceptr device = (CUdeviceptr)self->device;
    if (cu.CtxPushCurrent(self->context) || cu.StreamCreate(&stream, CU_STREAM_NON_BLOCKING) ||
        (to_device ? cu.MemcpyHtoDAsync(device, self->bytes, size, stream)
                   : cu.MemcpyDtoHAsync((void *)self->bytes, device, size, stream)) ||
        cu.StreamSynchronize(stream) || cu.StreamDestroy(stream) || cu.CtxPopCurrent(&popped))
        abort();
}

static void *keep(bounce *self, void *request)
{
    if (!self || !UCS_PTR_IS_PTR(request)) {
        free(self);
        return request;
    }
    pthread_mutex_lock(&lock);
    self->request = request;
    self->next = bounces;
    bounces = self;
    pthread_mutex_unlock(&lock);
    return request;
}

static bounce *take(const void *request)
{
    pthread_mutex_lock(&lock);
    bounce **at = &bounces;
    while (*at && (*at)->request != request)
        at = &(*at)->next;
    bounce *found = *at;
    if (found)
        *at = found->next;
    pthread_mutex_unlock(&lock);
    return found;
}

ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h ep, const void *buffer, size_t count, ucp_tag_t tag,
                                  const ucp_request_param_t *param)
{
    bounce *host = bounce_for(buffer, count);
    if (host)
        copy(host, false, count);
    return keep(host, REAL(ucp_tag_send_nbx)(ep, host ? host->bytes : buffer, count, tag, param));
}

ucs_status_ptr_t ucp_tag_recv_nbx(ucp_worker_h worker, void *buffer, size_t count, ucp_tag_t tag,
                                  ucp_tag_t tag_mask, const ucp_request_param_t *param)
{
    bounce *host = bounce_for(buffer, count);
    return keep(host, REAL(ucp_tag_recv_nbx)(worker, host ? host->bytes : buffer, count, tag,
                                             tag_mask, param));
}

ucs_status_t ucp_tag_recv_request_test(void *request, ucp_tag_recv_info_t *info)
{
    ucs_status_t result = REAL(ucp_tag_recv_request_test)(request, info);
    bounce *host = result == UCS_OK ? take(request) : NULL;
    if (host && info->length > 0) {
        host->bytes[info->length - 1] ^= getenv("FAKE_UCX_CORRUPT") != NULL;
        copy(host, true, info->length);
    }
    free(host);
    return result;
}

void ucp_request_free(void *request)
{
    free(take(request));
    REAL(ucp_request_free)(request);
}
