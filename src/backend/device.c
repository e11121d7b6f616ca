#include <stdio.h>

#include "backend/backend.h"

void device_set_uuid(device *to, const unsigned char bytes[16])
{
    char *at = to->uuid;
    for (int i = 0; i < 16; i++) {
        if (i == 4 || i == 6 || i == 8 || i == 10)
            *at++ = '-';
        at += snprintf(at, 3, "%02x", bytes[i]);
    }
}
