/* A machine whose routes are proven once, and whose timings a test chooses. */
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include <gpuferry/explain.h>

#include "stand_in/suite.h"
#include "support/proof_file.h"

static void prove_memory(ferry_memory kind, uint32_t flags)
{
    location place = *gpu1;
    place.allocation.memory = kind;
    test_buffer dst = test_buffer_alloc(&place, KIB);
    test_buffer src = test_buffer_alloc(gpu0, KIB);
    assert_ok(ferry_prove(dst.buffer, src.buffer, flags));
    test_buffer_release(&src);
    test_buffer_release(&dst);
}

static const char *proven_cache_home(void)
{
    static char home[PATH_MAX];
    if (*home)
        return home;
    machine_open("", NULL, NULL);
    prove_memory(FERRY_MEMORY_DEFAULT, FERRY_PROVE_PEER_ACCESS | FERRY_PROVE_COMPRESSION);
    prove_memory(FERRY_MEMORY_POOL, 0);
    machine_close();
    snprintf(home, sizeof home, "%s", getenv("XDG_CACHE_HOME"));
    return home;
}

void machine_open_rigged(const char *fastest, const char *verify, const char *faults)
{
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%s.json", proven_cache_home(), fastest);
    if (access(path, R_OK) != 0)
        proof_file_rig(proven_cache_home(), fastest, path);
    setenv("GPUFERRY_PROOF_FILE", path, 1);
    setenv("GPUFERRY_PROOF", "never", 1);
    setenv("GPUFERRY_VERIFY", verify, 1);
    machine_open(faults, NULL, NULL);
    unsetenv("GPUFERRY_PROOF_FILE");
    unsetenv("GPUFERRY_PROOF");
    unsetenv("GPUFERRY_VERIFY");
}
