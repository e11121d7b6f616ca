#include "tool/profile/vocabulary.h"

#include <ctype.h>
#include <string.h>

#include "base/util.h"

activity copy_kind_named(const char *name)
{
    static const struct {
        const char *brief, *full;
        activity kind;
    } directions[] = {
        {"HtoD", "Host-to-Device", ACTIVITY_H2D},   {"DtoH", "Device-to-Host", ACTIVITY_D2H},
        {"DtoD", "Device-to-Device", ACTIVITY_D2D}, {"PtoP", "Peer-to-Peer", ACTIVITY_PEER},
        {"HtoH", "Host-to-Host", ACTIVITY_H2H},     {"HtoA", "Host-to-Array", ACTIVITY_H2D},
        {"AtoH", "Array-to-Host", ACTIVITY_D2H},    {"AtoA", "Array-to-Array", ACTIVITY_D2D},
        {"AtoD", "Array-to-Device", ACTIVITY_D2D},  {"DtoA", "Device-to-Array", ACTIVITY_D2D},
    };
    for (size_t i = 0; i < COUNT_OF(directions); i++) {
        if (!strcasestr(name, directions[i].brief) && !strcasestr(name, directions[i].full))
            continue;
        /* Unified memory never migrates within one device. */
        bool migrates = directions[i].kind == ACTIVITY_D2D && strcasestr(name, "Unified");
        return migrates ? ACTIVITY_PEER : directions[i].kind;
    }
    return ACTIVITY_COUNT;
}

activity activity_of_row(const char *name)
{
    if (name[0] != '[')
        return ACTIVITY_COMPUTE;
    if (strcasestr(name, "memcpy"))
        return copy_kind_named(name);
    return strcasestr(name, "memset") ? ACTIVITY_MEMSET : ACTIVITY_COUNT;
}

memory_use memory_named(const char *text)
{
    static const struct {
        const char *word;
        memory_use memory;
    } kinds[] = {{"Pageable", USES_PAGEABLE},
                 {"Pinned", USES_PINNED},
                 {"Device", USES_DEVICE},
                 {"Array", USES_DEVICE},
                 {"Managed", USES_MANAGED}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strncasecmp(text, kinds[i].word, strlen(kinds[i].word)) == 0)
            return kinds[i].memory;
    return USES_UNKNOWN;
}

bool is_api_call(const char *name)
{
    if (strncmp(name, "cu", 2) != 0 || name[strcspn(name, "(< ")] == '(')
        return false;
    return isupper((unsigned char)name[strncmp(name, "cuda", 4) == 0 ? 4 : 2]);
}

bool enables_peer_access(const char *name)
{
    return strstr(name, "cudaDeviceEnablePeerAccess") || strstr(name, "cuCtxEnablePeerAccess");
}

bool asks_for_peer_copy(const char *name)
{
    return strstr(name, "MemcpyPeer") || strstr(name, "Memcpy3DPeer");
}
