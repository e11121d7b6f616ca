#include "tool/report/device_text.h"

#include <string.h>

const char *device_kind_name(const ferry_device_info *info)
{
    if (info->kind == FERRY_DEVICE_GPU)
        return "gpu";
    return info->kind == FERRY_DEVICE_CPU ? "cpu" : "other";
}

const char *device_caveat(const ferry_device_info *info)
{
    if (strcasestr(info->model, "stand-in"))
        return "stand-in driver for tests, not a GPU";
    if (info->api != FERRY_API_HOST && info->kind == FERRY_DEVICE_CPU)
        return "CPU device, not a GPU";
    return NULL;
}

void pair_title(const ferry_device_info *src, const ferry_device_info *dst, char *title,
                size_t room)
{
    const char *caveat = device_caveat(src) ? device_caveat(src) : device_caveat(dst);
    if (!caveat && src->api != FERRY_API_HOST &&
        (src == dst || (*src->pci && strcmp(src->pci, dst->pci) == 0)))
        caveat = "one card, not a multi-GPU figure";
    if (caveat)
        snprintf(title, room, "%s to %s [%s]", src->name, dst->name, caveat);
    else
        snprintf(title, room, "%s to %s", src->name, dst->name);
}

json_t *device_json(const ferry_device_info *info)
{
    const char *caveat = device_caveat(info);
    json_t *object = json_object();
    json_put(&object, "name", json_string(info->name));
    json_put(&object, "model", json_untrusted(info->model));
    json_put(&object, "pci", json_untrusted(info->pci));
    json_put(&object, "uuid", json_untrusted(info->uuid));
    json_put(&object, "kind", json_string(device_kind_name(info)));
    json_put(&object, "driver", json_untrusted(info->driver));
    json_put(&object, "memory_bytes", json_integer((json_int_t)info->memory_bytes));
    json_put(&object, "numa_node",
             info->numa_node < 0 ? json_null() : json_integer(info->numa_node));
    json_put(&object, "caveat", caveat ? json_string(caveat) : json_null());
    return object;
}
