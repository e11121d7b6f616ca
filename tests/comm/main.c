#include "comm/suite.h"
#include "support/groups.h"

int main(int argc, char **argv)
{
    static const test_group groups[] = {
        {"messages", run_messages},
        {"ipc", run_ipc},
        {"faults", run_faults},
        {"scale", run_scale},
        {"checks", run_checks},
        {"choices", run_choices},
        {"failed_sender", run_failed_sender},
    };
    return run_groups(groups, COUNT_OF(groups), argc, argv);
}
