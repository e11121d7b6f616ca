#include "conformance/suite.h"
#include "support/groups.h"

static fixture usual, tight;

const fixture *usual_fixture(void)
{
    if (!usual.context)
        fixture_open(&usual, NULL, NULL);
    return &usual;
}

const fixture *tight_fixture(void)
{
    ferry_options options = {.size = sizeof options, .staging_limit = MIN_STAGING};
    if (!tight.context)
        fixture_open(&tight, &options, NULL);
    return &tight;
}

int main(int argc, char **argv)
{
#define GROUP_ROW(name) {#name, run_##name},
    static const test_group groups[] = {CONFORMANCE_GROUPS(GROUP_ROW)};
    int status = run_groups(groups, COUNT_OF(groups), argc, argv);
    fixture_close(&tight);
    fixture_close(&usual);
    return status;
}
