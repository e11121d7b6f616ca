/* Completing AMD's PCI addresses from an invented sysfs. */
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

#include "backend/opencl/amd_domain.h"
#include "support/test.h"

static char root[32];

static void put(const char *folder, const char *name, const char *text)
{
    char path[256];
    snprintf(path, sizeof path, "%s/%s/%s", root, folder, name);
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "we");
    require(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void put_device(const char *address, const char *vendor, const char *class)
{
    char folder[64];
    snprintf(folder, sizeof folder, "bus/pci/devices/%s", address);
    put(folder, "vendor", vendor);
    put(folder, "class", class);
}

/* Of a device at c1:00.0; -1 if unknown. */
static long domain_of(size_t index, size_t twins, bool reordered)
{
    unsigned domain;
    amd_location where = {0xC1, 0, 0, twins, index, reordered};
    return amd_find_domain(root, &where, &domain) ? (long)domain : -1;
}

TEST(other_devices_at_the_location_are_passed_over)
{
    assert_int_equal(domain_of(0, 1, false), 0);
    assert_int_equal(domain_of(0, 2, false), -1);
    put_device("0000:c1:00.0", "0x15b3\n", "0x020700\n");
    put_device("0001:c1:00.0", "0x1002\n", "0x060400\n");
    assert_int_equal(domain_of(0, 1, false), -1);
    put_device("001a:c1:00.0", "0x1002\n", "0x120000\n");
    assert_int_equal(domain_of(0, 1, true), 0x1A);
}

TEST(twins_follow_the_compute_drivers_order_or_stay_unknown)
{
    put_device("0002:c1:00.0", "0x1002\n", "0x038000\n");
    put_device("0003:c1:00.0", "0x1002\n", "0x038000\n");
    assert_int_equal(domain_of(1, 2, false), 3);
    put("class/kfd/kfd/topology/nodes/0", "properties", "simd_count 0\nlocation_id 0\ndomain 0\n");
    put("class/kfd/kfd/topology/nodes/2", "properties",
        "simd_count 8\nlocation_id 49408\ndomain 3\n");
    assert_int_equal(domain_of(0, 1, false), 3);
    put("class/kfd/kfd/topology/nodes/10", "properties",
        "simd_count 8\nlocation_id 49408\ndomain 2\n");
    assert_int_equal(domain_of(0, 2, false), 3);
    assert_int_equal(domain_of(1, 2, false), 2);
    assert_int_equal(domain_of(1, 2, true), -1);
    assert_int_equal(domain_of(0, 1, false), -1);
}

static int make_root(void **state __attribute__((unused)))
{
    snprintf(root, sizeof root, "sysfs-XXXXXX");
    return !mkdtemp(root);
}

static int remove_entry(const char *path, const struct stat *about __attribute__((unused)),
                        int kind __attribute__((unused)), struct FTW *walk __attribute__((unused)))
{
    return remove(path);
}

static int remove_root(void **state __attribute__((unused)))
{
    return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(other_devices_at_the_location_are_passed_over, make_root,
                                        remove_root),
        cmocka_unit_test_setup_teardown(twins_follow_the_compute_drivers_order_or_stay_unknown,
                                        make_root, remove_root),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
