/* What profilers call copies, memory and API calls. */
#ifndef FERRY_TOOL_PROFILE_VOCABULARY_H
#define FERRY_TOOL_PROFILE_VOCABULARY_H

#include "tool/profile/profile.h"

/* For "[CUDA memcpy HtoD]", "Memcpy PtoP (...)" and the like. ACTIVITY_COUNT if it names none. */
activity copy_kind_named(const char *name);

/* ACTIVITY_COMPUTE for a kernel; ACTIVITY_COUNT for a record such as a page fault. */
activity activity_of_row(const char *name);

/* By the word that `text` starts with. */
memory_use memory_named(const char *text);

bool is_api_call(const char *name);
bool enables_peer_access(const char *name);
bool asks_for_peer_copy(const char *name);

#endif
