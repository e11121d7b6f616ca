#include "conformance/suite.h"
#include "support/groups.h"

static rig usual, tight;

const rig *usual_rig(void)
{
    if (!usual.context)
        rig_open(&usual, NULL, NULL);
    return &usual;
}

const rig *tight_rig(void)
{
    ferry_options options = {.size = sizeof options, .staging_limit = MIN_STAGING};
    if (!tight.context)
        rig_open(&tight, &options, NULL);
    return &tight;
}

int main(int argc, char **argv)
{
#define GROUP_ROW(name) {#name, run_##name},
    static const test_group groups[] = {CONFORMANCE_GROUPS(GROUP_ROW)};
    int status = run_groups(groups, COUNT_OF(groups), argc, argv);
    rig_close(&tight);
    rig_close(&usual);
    return status;
}
