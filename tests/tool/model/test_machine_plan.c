/* The machine planner's choices, for rates that the tests give. */
#include "support/test.h"

#include "tool/model/machine_plan.h"
#include "tool/model/named_machine.h"

static machine *named(const char *link, size_t gpu_count)
{
    machine *m = NULL;
    require(named_machine_create(link, gpu_count, &m) == FERRY_OK);
    return m;
}

static void set_path(machine *m, size_t a, size_t b, link_kind path)
{
    machine_pair *both[] = {machine_pair_at(m, a, b), machine_pair_at(m, b, a)};
    for (size_t i = 0; i < COUNT_OF(both); i++)
        both[i]->link.kind = both[i]->pcie_path = path;
}

static ferry_route route_for(const machine *m, size_t bytes)
{
    pair_plan planned;
    plan_pair(m, 0, 1, bytes, &planned);
    return planned.route;
}

TEST(latency_wins_small_copies_and_bandwidth_large_ones)
{
    machine *m = named("pcie4", 2);
    route_rate *measured = machine_pair_at(m, 0, 1)->measured;
    measured[FERRY_ROUTE_PEER] = (route_rate){.gbps = 10, .latency_us = 2};
    measured[FERRY_ROUTE_STAGED] = (route_rate){.gbps = 22, .latency_us = 12};
    assert_int_equal(route_for(m, 4 * KIB), FERRY_ROUTE_PEER);
    assert_int_equal(route_for(m, MIB), FERRY_ROUTE_STAGED);
    measured[FERRY_ROUTE_PEER].broken = true;
    assert_int_equal(route_for(m, 4 * KIB), FERRY_ROUTE_STAGED);
    machine_free(m);
}

TEST(a_label_alone_gives_no_peer_route_and_no_rate)
{
    machine *m = NULL;
    require(machine_create(2, &m) == FERRY_OK);
    set_path(m, 0, 1, LINK_PIX);
    assert_int_equal(route_for(m, LARGE_COPY), FERRY_ROUTE_STAGED);
    assert_true(plan_route_cost(m, 0, 1, FERRY_ROUTE_STAGED).gbps == 0);
    machine_free(m);
}

TEST(named_machines_have_their_links_rates)
{
    static const struct {
        const char *link;
        ferry_route route;
        double gbps;
    } cases[] = {{"pcie4", FERRY_ROUTE_PEER, 25},
                 {"pcie5", FERRY_ROUTE_STAGED, 0.85 * 53},
                 {"nvlink", FERRY_ROUTE_PEER, 378}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        machine *m = named(cases[i].link, 4);
        double gbps = plan_route_cost(m, 0, 1, cases[i].route).gbps;
        assert_float_equal(gbps, cases[i].gbps, 0.01 * cases[i].gbps);
        machine_free(m);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(latency_wins_small_copies_and_bandwidth_large_ones),
        cmocka_unit_test(a_label_alone_gives_no_peer_route_and_no_rate),
        cmocka_unit_test(named_machines_have_their_links_rates),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
