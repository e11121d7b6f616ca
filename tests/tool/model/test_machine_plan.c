/* The machine planner's choices and the sharing model's times, for rates that the tests give. */
#include "support/test.h"

#include "tool/model/machine_plan.h"
#include "tool/model/sharing.h"

#define GIGABYTE ((size_t)1000000000)
#define AUTO FERRY_ROUTE_AUTO

static machine *named(const char *link, size_t gpu_count)
{
    machine *m = NULL;
    require(sharing_named_machine(link, gpu_count, &m) == FERRY_OK);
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

/* Each transfer is a gigabyte, so the time gives the rate of the slowest. */
static double rate_together(const machine *m, ferry_route route, const int (*ends)[2], size_t count)
{
    flow flows[8];
    for (size_t i = 0; i < count; i++)
        flows[i] = (flow){ends[i][0], ends[i][1], GIGABYTE, route};
    forecast result = {0};
    require(sharing_predict(m, flows, count, &result) == FERRY_OK);
    return 1 / result.seconds;
}

#define assert_rate(m, route, gbps, ...)                                                        \
    do {                                                                                        \
        const int ends[][2] = {__VA_ARGS__};                                                    \
        assert_float_equal(rate_together(m, route, ends, COUNT_OF(ends)), gbps, 0.01 * (gbps)); \
    } while (0)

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
    forecast result;
    assert_int_equal(sharing_predict(m, &(flow){0, 1, MIB, AUTO}, 1, &result), FERRY_UNSUPPORTED);
    assert_int_equal(sharing_predict(m, &(flow){0, 2, MIB, AUTO}, 1, &result), FERRY_INVALID);
    machine_free(m);
}

TEST(a_gpus_own_link_is_shared_in_each_direction)
{
    machine *m = named("pcie4", 4);
    assert_rate(m, AUTO, 25, {0, 1}, {1, 0}, {2, 3});
    assert_rate(m, AUTO, 12.5, {0, 1}, {2, 1});
    assert_rate(m, AUTO, 12.5, {0, 1}, {0, FLOW_HOST});
    machine_free(m);
}

TEST(a_switchs_uplink_is_shared_by_what_leaves_it)
{
    machine *m = named("pcie4", 4);
    set_path(m, 0, 1, LINK_PIX);
    assert_rate(m, AUTO, 12.5, {FLOW_HOST, 0}, {FLOW_HOST, 1});
    assert_rate(m, AUTO, 25, {FLOW_HOST, 0}, {FLOW_HOST, 2});
    assert_rate(m, FERRY_ROUTE_PEER, 25, {0, 1}, {1, 0});
    assert_rate(m, FERRY_ROUTE_STAGED, 12.5, {0, 1}, {1, 0});
    machine_free(m);
}

TEST(the_socket_link_is_shared)
{
    machine *m = named("pcie5", 4);
    for (size_t i = 0; i < 4; i++)
        set_path(m, i / 2, 2 + i % 2, LINK_SYS);
    assert_rate(m, FERRY_ROUTE_STAGED, 0.85 * 53, {0, 1}, {2, 3});
    assert_rate(m, FERRY_ROUTE_STAGED, 0.85 * 53 / 2, {0, 2}, {1, 3});
    machine_free(m);
}

TEST(an_nvswitch_port_is_shared)
{
    machine *m = named("nvlink", 4);
    assert_rate(m, AUTO, 378, {0, 1}, {2, 3});
    assert_rate(m, AUTO, 126, {0, 1}, {0, 2}, {0, 3});
    machine_free(m);
}

TEST(measurements_under_load_replace_the_model)
{
    machine *m = named("pcie4", 3);
    for (size_t gpu = 0; gpu < 3; gpu++) {
        machine_pair_at(m, gpu, (gpu + 1) % 3)
            ->measured[FERRY_ROUTE_PEER]
            .loaded_gbps[TRAFFIC_RING] = 7;
        m->gpus[gpu].loaded_host_gbps[FROM_HOST] = 9;
    }
    assert_rate(m, AUTO, 7, {0, 1}, {1, 2}, {2, 0});
    assert_rate(m, AUTO, 25, {0, 1}, {1, 2});
    assert_rate(m, AUTO, 9, {FLOW_HOST, 0}, {FLOW_HOST, 1}, {FLOW_HOST, 2});
    machine_free(m);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(latency_wins_small_copies_and_bandwidth_large_ones),
        cmocka_unit_test(a_label_alone_gives_no_peer_route_and_no_rate),
        cmocka_unit_test(a_gpus_own_link_is_shared_in_each_direction),
        cmocka_unit_test(a_switchs_uplink_is_shared_by_what_leaves_it),
        cmocka_unit_test(the_socket_link_is_shared),
        cmocka_unit_test(an_nvswitch_port_is_shared),
        cmocka_unit_test(measurements_under_load_replace_the_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
