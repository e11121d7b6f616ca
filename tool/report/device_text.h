/* How every command names and labels a device. */
#ifndef FERRY_TOOL_REPORT_DEVICE_TEXT_H
#define FERRY_TOOL_REPORT_DEVICE_TEXT_H

#include "tool/report/json.h"

/* "gpu", "cpu" or "other". */
const char *device_kind_name(const ferry_device_info *info);

/* Why its rates are not a GPU's, as in "CPU device, not a GPU". NULL for a GPU and the host. */
const char *device_caveat(const ferry_device_info *info);

/* "cuda:0 to cuda:1", with what a reader of its rates must know. */
void pair_title(const ferry_device_info *src, const ferry_device_info *dst, char *title,
                size_t room);

json_t *device_json(const ferry_device_info *info);

#endif
