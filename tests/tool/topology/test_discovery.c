/* Discovery on fixtures/two-sockets.xml, with the test NVML. */
#include "support/test.h"

#include "tool/topology/machine.h"

static const visible_gpu gpus[] = {
    {"cuda:0", "Test", "fa4e:01:00.0", "a"},   {"cuda:1", "Test", "fa4e:02:00.0", "b"},
    {"cuda:2", "Test", "fa4e:03:00.0", "c"},   {"cuda:3", "Test", "fa4e:04:00.0", "d"},
    {"opencl:0", "Test", "fa4e:03:00.0", "c"}, {"opencl:1", "Test", "FA4E:09:1F.0", ""},
    {"opencl:2", "Test", "fa4e:01:00.0", ""},
};

static machine *discover(const char *nvml, const visible_gpu *visible, size_t count)
{
    assert_int_equal(nvml ? setenv("FAKE_NVML", nvml, 1) : unsetenv("FAKE_NVML"), 0);
    machine *m = NULL;
    require(machine_discover(visible, count, &m) == FERRY_OK);
    return m;
}

#define assert_link(m, src, dst, name) \
    assert_string_equal(link_name(machine_pair_at(m, src, dst)->link).text, name)

TEST(hwloc_alone_gives_paths_nodes_and_nics)
{
    machine *m = discover(NULL, gpus, 4);
    assert_link(m, 0, 1, "PIX");
    assert_link(m, 2, 3, "NODE");
    assert_link(m, 3, 0, "SYS");
    assert_int_equal(m->gpus[2].numa_node, 1);
    assert_int_equal(m->nic_count, 1);
    assert_string_equal(m->nics[0].name, "mlx5_0");
    assert_int_equal(m->nics[0].paths[1], LINK_PIX);
    assert_non_null(strstr(m->notes[0], "NVML does not start"));
    machine_free(m);
}

TEST(nvml_adds_bridges_and_link_states)
{
    machine *m = discover("bridges", gpus, 4);
    assert_link(m, 1, 0, "NV2");
    assert_link(m, 1, 2, "SYS");
    assert_int_equal(machine_pair_at(m, 0, 1)->pcie_path, LINK_PIX);
    assert_int_equal(m->pci_nodes[m->gpus[0].pci_node].current.generation, 1);
    /* Idling does not lower the estimate, but lost lanes do. */
    assert_float_equal(machine_uplink_gbps(m, m->gpus[0].pci_node), 25, 1e-6);
    assert_float_equal(machine_uplink_gbps(m, m->gpus[3].pci_node), 12.5, 1e-6);
    machine_free(m);
}

TEST(a_switch_joins_every_pair)
{
    machine *m = discover("switch", gpus, 4);
    assert_link(m, 0, 3, "NV18");
    machine_free(m);
}

TEST(hidden_and_reordered_gpus_keep_their_own_links)
{
    const visible_gpu some[] = {gpus[3], gpus[0], gpus[2]};
    machine *m = discover("bridges", some, COUNT_OF(some));
    assert_link(m, 0, 2, "NV2");
    assert_link(m, 0, 1, "SYS");
    machine_free(m);
}

TEST(one_card_under_two_apis_is_one_gpu)
{
    machine *m = discover(NULL, gpus, COUNT_OF(gpus));
    assert_int_equal(m->gpu_count, 5);
    assert_int_equal(machine_find_gpu(m, "opencl:0"), 2);
    assert_int_equal(machine_find_gpu(m, "opencl:2"), 0);
    assert_link(m, 0, 4, "UNKNOWN");
    machine_free(m);
}

TEST(a_machine_may_have_no_gpu)
{
    machine *m = discover(NULL, NULL, 0);
    assert_int_equal(m->gpu_count, 0);
    assert_int_equal(m->nic_count, 1);
    machine_free(m);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hwloc_alone_gives_paths_nodes_and_nics),
        cmocka_unit_test(nvml_adds_bridges_and_link_states),
        cmocka_unit_test(a_switch_joins_every_pair),
        cmocka_unit_test(hidden_and_reordered_gpus_keep_their_own_links),
        cmocka_unit_test(one_card_under_two_apis_is_one_gpu),
        cmocka_unit_test(a_machine_may_have_no_gpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
