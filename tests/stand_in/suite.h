/* What only the stand-in driver can show: many devices, broken links and failing drivers. */
#ifndef FERRY_TESTS_STAND_IN_SUITE_H
#define FERRY_TESTS_STAND_IN_SUITE_H

#include "fake_cuda/control.h"
#include "support/range_copy.h"

#define STAND_IN_GROUPS(X) \
    X(peers) X(failures) X(settings) X(halo) X(upkeep) X(checks) X(seeded_faults) X(hangs)

#define DECLARE_GROUP(name) int run_##name(void);
STAND_IN_GROUPS(DECLARE_GROUP)

/* Set by machine_open(). */
extern fixture machine;
extern const location *gpu0, *gpu1;

/* Opens a context that remembers no proof, on a machine with these faults. NULL: two devices. */
void machine_open(const char *faults, const ferry_options *options, const char *devices);

/*
 * As machine_open(), but every route from cuda:0 to cuda:1 is proven already, and the protocol of
 * this name timed fastest. `verify` is the value of GPUFERRY_VERIFY.
 */
void machine_open_rigged(const char *fastest, const char *verify, const char *faults);

/* Closes it, and fails the test if anything of gpuferry's is left in the driver. */
void machine_close(void);

void set_faults(const char *faults);
fake_cuda_counters counters(void);

#endif
