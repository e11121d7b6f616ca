"""Layouts that the seeded machines do not write."""

import json
import unittest

from tool import ToolTest

WRAPPED = """GPU0 GPU1 NIC0 NIC1 CPU Affinity NUMA Affinity
GPU0 X NV4NODE PIX0-7 0
GPU1 NV4 X SYSSYS 8-15 1
NIC0 NODESYS X NODE
"""
MULTINODE = """nvbandwidth Version: v0.8
Process 0 (left): device 0: Test GPU (00000000:01:00)
Process 1 (right): device 0: Test GPU (00000000:01:00)

Running multinode_device_to_device_memcpy_read_ce.
memcpy CE GPU(row) -> GPU(column) bandwidth (GB/s)
0 1
0 N/A 700.00
1 600.00 N/A
"""
TO_SWITCH = '<nvlink target="fffffff:ffff:ff" count="18" tclass="0x068000"/>'


def access_table(cell):
    return f"GPU0 GPU1\nGPU0 X {cell}\nGPU1 {cell} X\n"


def nccl_host(inside, host="0x1", partitions=1, nics=""):
    cards = "".join(
        f'<pci busid="0000:0{dev + 1}:00.0" class="0x030200" link_speed="16 GT/s" link_width="1">'
        + partitions * f'<gpu dev="{dev}" sm="90">{inside}</gpu>'
        + "</pci>"
        for dev in range(2)
    )
    return f'<cpu host_hash="{host}" numaid="0">{cards}{nics}</cpu>'


def nccl(*hosts):
    return f'<system version="1">{"".join(hosts)}</system>'


def hwloc(types, inside="", after=""):
    devices = "".join(
        f'<object type="PCIDev" pci_busid="0000:0{n}:00.0" pci_type="{kind}">'
        f"{inside.format(n=n)}</object>"
        for n, kind in enumerate(types)
    )
    return f'<topology version="2.0"><object type="Bridge">{devices}</object>{after}</topology>'


class Layouts(ToolTest):
    def read(self, text):
        return self.run_json("topo", "-", stdin=text.encode())

    def saved(self, text):
        return self.run_tool("topo", "-", "--save", "-", stdin=text.encode()).stdout

    def assert_pairs(self, report, key, value):
        self.assertEqual([pair[key] for pair in report["pairs"]], [value, value])

    def test_cells_that_ran_together_come_apart(self):
        report = self.read(WRAPPED)
        self.assert_pairs(report, "link", "NV4")
        self.assertEqual([n["links"] for n in report["nics"]], [["NODE", "SYS"], ["PIX", "SYS"]])
        self.assertEqual([gpu["cpus"] for gpu in report["gpus"]], ["0-7", "8-15"])

    def test_the_node_of_a_gpu_s_memory_is_no_cpu(self):
        gpu = self.read("GPU0 CPU Affinity NUMA Affinity GPU NUMA ID\nGPU0 X 2\n")["gpus"][0]
        self.assertEqual((gpu["cpus"], gpu["numa_node"]), (None, None))
        gpu = self.read("GPU0 CPU Affinity NUMA Affinity GPU NUMA ID\nGPU0 X 0-7\n")["gpus"][0]
        self.assertEqual(gpu["cpus"], "0-7")

    def test_nvlinks_show_whatever_command_stands_above(self):
        self.assert_pairs(self.read("nvidia-smi topo -mp\n" + WRAPPED), "link", "NV4")

    def test_other_capabilities_grant_access_and_never_deny_it(self):
        for commands, cells, access in (
            ("n", ["NS"], None),
            ("p", ["OK"], True),
            ("rn", ["OK", "NS"], True),
            ("rn", ["CNS", "NS"], False),
            ("nr", ["NS", "OK"], True),
            ("n", ["NS", "CNS"], False),
        ):
            text = "".join(f"$ nvidia-smi topo -p2p {letter}\n" for letter in commands)
            report = self.read(text + "".join(map(access_table, cells)))
            self.assert_pairs(report, "peer_access", access)

    def test_a_command_that_a_post_mentions_claims_no_table(self):
        text = "I tried topo -p2p n before.\n\n$ nvidia-smi topo -p2p r\n" + access_table("CNS")
        self.assert_pairs(self.read(text), "peer_access", False)

    def test_a_multinode_build_s_ordinary_tests_cover_one_host(self):
        text = MULTINODE.replace("Process 1", "#").replace("multinode_", "")
        report = self.run_json("topo", "-", "--pick", "2", stdin=text.encode())
        self.assertEqual([pair["gbps"] for pair in report["pairs"]], [600, 700])

    def test_enabled_rates_without_a_list_of_peers_get_a_note(self):
        text = "Unidirectional P2P=Enabled Bandwidth Matrix (GB/s)\n0 1\n0 9.00 2.00\n1 3.00 9.00\n"
        self.assertIn("does not list peer access", self.read(text)["notes"][0])

    def test_nvbandwidth_across_hosts(self):
        report = self.read(MULTINODE)
        self.assertEqual([pair["gbps"] for pair in report["pairs"]], [600, 700])
        self.assertEqual({(g["model"], g["pci"]) for g in report["gpus"]}, {("Test GPU", None)})
        self.assertIn("MPI rank", report["notes"][0])

    def test_ranks_of_several_hosts_give_no_pick(self):
        for source in MULTINODE, self.saved(MULTINODE):
            self.assert_refused(["topo", "-", "--pick", "1"], "MPI rank", stdin=source.encode())

    def test_a_pick_keeps_the_file_s_numbers(self):
        text = (
            nccl(nccl_host(TO_SWITCH)).replace('dev="1"', 'dev="6"').replace('dev="0"', 'dev="2"')
        )
        for source in text, self.saved(text):
            done = self.run_tool("topo", "-", "--pick", "2", stdin=source.encode())
            self.assertEqual(done.stdout, "CUDA_VISIBLE_DEVICES=2,6\n")
            self.assertIn("CUDA_DEVICE_ORDER=PCI_BUS_ID", done.stderr)

    def test_a_dash_stands_for_a_gpu_s_own_cell_and_no_other(self):
        title = "Unidirectional P2P=Disabled Bandwidth Matrix (GB/s)\n0 1\n"
        for mark in "-", "\N{EM DASH}", "\N{EN DASH}", "inf":
            report = self.read(f"{title}0 {mark} 2.00\n1 3.00 {mark}\n")
            self.assertEqual([pair["gbps"] for pair in report["pairs"]], [2, 3])
            text = f"{title}0 9.00 {mark}\n1 3.00 9.00\n"
            self.assert_refused(["topo", "-"], "no number", stdin=text.encode())

    def test_of_several_hosts_the_first_is_read(self):
        nic = '<nic><net name="far0"/></nic>'
        report = self.read(nccl(nccl_host(TO_SWITCH), nccl_host(TO_SWITCH, "0x2", nics=nic)))
        self.assert_pairs(report, "link", "NV18")
        self.assertEqual(report["nics"], [])
        self.assertIn("2 of the 4 GPUs", report["notes"][0])

    def test_a_card_s_links_count_once_and_end_at_any_kind_of_switch(self):
        for host in (
            nccl_host(TO_SWITCH, partitions=2),
            nccl_host(TO_SWITCH.replace("0x068000", "0x060400")),
        ):
            self.assert_pairs(self.read(nccl(host)), "link", "NV18")

    def test_a_fabric_to_the_cpu_replaces_the_pcie_link(self):
        for link, gbps in (
            ('<c2c bw="40000" count="5"/>', 200),
            ('<nvlink target="0000:09:00.0" count="3" tclass="0x068001"/>', 75),
        ):
            gpus = json.loads(self.saved(nccl(nccl_host(link))))["gpus"]
            self.assertEqual([gpu["host_link_gbps"] for gpu in gpus], [gbps, gbps])

    def test_a_tunnel_is_near_no_gpu(self):
        nics = '<nic><net name="tun0" gdr="0"/></nic>'
        nics += '<pci busid="0000:09:00.0"><nic><net name="eth0" gdr="0"/></nic></pci>'
        report = self.read(nccl(nccl_host("", nics=nics)))
        self.assertEqual([gpu["nearest_nic"] for gpu in report["gpus"]], ["eth0", "eth0"])

    def test_a_server_s_console_chip_is_no_gpu(self):
        report = self.read(hwloc(["0300 [1002:515e]", "0300 [1002:744c]"]))
        self.assertEqual([gpu["pci"] for gpu in report["gpus"]], ["0000:01:00.0"])

    def test_hwloc_s_xe_links(self):
        text = hwloc(
            2 * ["0380 [8086:0001]"],
            '<object type="OSDev" gp_index="{n}" name="ze{n}"/>',
            '<distances2 nbobjs="2" name="XeLinkBandwidth"><indexes>0 1</indexes>'
            "<u64values>1000000 20000 20000 1000000</u64values></distances2>",
        )
        for source in text, self.saved(text):
            self.assert_pairs(self.read(source), "link", "UNKNOWN")
            self.assertIn("Xe Link joins them", self.read(source)["pairs"][0]["why"])
            self.assert_pairs(self.read(source), "gbps", None)


if __name__ == "__main__":
    unittest.main()
