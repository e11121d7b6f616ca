/* What every back end must do, on whatever devices the machine has. */
#ifndef FERRY_TESTS_CONFORMANCE_SUITE_H
#define FERRY_TESTS_CONFORMANCE_SUITE_H

#include "support/lane.h"
#include "support/trial.h"

/* clang-format off */
#define CONFORMANCE_GROUPS(X) \
    X(copies) X(requests) X(ordering) X(wrapping) X(lifetime) X(refusals) \
    X(shapes) X(bad_shapes) X(compression) X(prepared) X(graphs)
/* clang-format on */

#define DECLARE_GROUP(name) int run_##name(void);
CONFORMANCE_GROUPS(DECLARE_GROUP)

/* Shared by the tests, because real drivers start slowly. The second has the least staging. */
const rig *usual_rig(void);
const rig *tight_rig(void);

/* Long enough that only a hang reaches it. */
enum { PATIENCE_MS = 30000 };

#endif
