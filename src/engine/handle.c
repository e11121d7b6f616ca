#include "engine/handle.h"

#include <string.h>

/* No options struct will grow this large: a larger `size` is one that was never set. */
enum { MAX_STRUCT = 4096 };

static _Atomic uint32_t generation;

static void note_fork(void)
{
    generation++;
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    pthread_atfork(NULL, NULL, note_fork);
}

handle handle_new(handle_kind kind, ferry_context *context)
{
    return (handle){kind, generation, context};
}

bool handle_is_forked(const handle *header)
{
    return header->generation != generation;
}

ferry_status check_given(const void *pointer, const char *role)
{
    return pointer ? FERRY_OK : fail(FERRY_INVALID, "%s is NULL", role);
}

ferry_status handle_check(const void *pointer, handle_kind kind, const char *role)
{
    const handle *header = pointer;
    TRY(check_given(pointer, role));
    if ((uintptr_t)pointer % _Alignof(handle) != 0 || header->kind != kind)
        return fail(FERRY_INVALID, "%s is not a live gpuferry handle of that kind", role);
    if (handle_is_forked(header))
        return fail(FERRY_FORKED, "%s was inherited through fork: open a new context in the child",
                    role);
    return FERRY_OK;
}

ferry_status handle_check_open(const void *pointer, handle_kind kind, const char *role)
{
    TRY(handle_check(pointer, kind, role));
    if (((const handle *)pointer)->context->closed)
        return fail(FERRY_INVALID, "%s belongs to a context that is closed", role);
    return FERRY_OK;
}

ferry_status check_buffers(const ferry_buffer *dst, const ferry_buffer *src)
{
    TRY(handle_check_open(dst, HANDLE_BUFFER, "the destination buffer"));
    TRY(handle_check_open(src, HANDLE_BUFFER, "the source buffer"));
    if (dst->header.context != src->header.context)
        return fail(FERRY_INVALID,
                    "the source and destination buffers belong to different contexts");
    return FERRY_OK;
}

static size_t stated_size(const void *given)
{
    size_t size;
    memcpy(&size, given, sizeof size);
    return size;
}

ferry_status check_result(const void *given, const char *type)
{
    TRY(check_given(given, type));
    size_t size = stated_size(given);
    if (size < sizeof size || size > MAX_STRUCT)
        return fail(FERRY_INVALID, "%s.size is %zu: set it to sizeof(%s)", type, size, type);
    return FERRY_OK;
}

ferry_status read_options(const void *given, void *known, size_t known_size, const char *type)
{
    memset(known, 0, known_size);
    if (!given)
        return FERRY_OK;
    TRY(check_result(given, type));
    size_t size = stated_size(given);
    for (size_t i = known_size; i < size; i++) {
        if (((const char *)given)[i])
            return fail(FERRY_INVALID, "%s sets a field unknown to this version, at byte %zu", type,
                        i);
    }
    memcpy(known, given, min_size(size, known_size));
    return FERRY_OK;
}

ferry_status write_result(void *given, const void *known, size_t known_size, const char *type)
{
    TRY(check_result(given, type));
    size_t size = stated_size(given);
    memset(given, 0, size);
    memcpy(given, known, min_size(size, known_size));
    memcpy(given, &size, sizeof size);
    return FERRY_OK;
}
