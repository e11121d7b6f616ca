"""Doctor names each fault of a direct route, and a program that only copies never notices it."""

import os
import unittest

from machine import FORWARD, MachineTest

EVERY_KIND = ("default", "pool", "virtual")
BACKWARD = FORWARD[::-1]
OPENCL = ("opencl:0", "opencl:1")


def faults_in(report):
    return {
        (check["route"], check["memory"], check["status"])
        for check in report["checks"]
        if check["status"] not in ("ok", "unavailable")
    }


class FaultTest(MachineTest):
    def assert_survived(self, status, *words, **settings):
        seen = self.copy(*words, **settings)
        self.assertEqual(seen["routes"][0], "staged")
        self.assertNotIn("peer", seen["routes"])
        self.assertEqual(seen["peer"], status)
        return seen

    def assert_named(self, status, kinds, **settings):
        report = self.doctor(exit_code=1, **settings)
        self.assertEqual(faults_in(report), {("peer", kind, status) for kind in kinds})
        gravest = report["findings"][0]
        self.assertEqual(gravest["severity"], "fault")
        self.assertIn("NCCL_P2P_DISABLE=1", gravest["remedy"])
        return report


class Cuda(FaultTest):
    def test_dropped_writes(self):
        os.environ["FAKE_CUDA_FAULTS"] = "drop"
        self.assertIn("never arrived", self.assert_survived("corrupt")["why"])
        self.assertIn("IOMMU", self.assert_named("corrupt", EVERY_KIND)["findings"][0]["cause"])

    def test_dropped_writes_for_pool_memory_alone(self):
        os.environ["FAKE_CUDA_FAULTS"] = "drop-pool"
        self.assertEqual(self.copy("force-peer")["peer"], "ok")
        self.assert_survived("corrupt", "pool")
        self.assertIn("cudaMalloc", self.assert_named("corrupt", ["pool"])["findings"][0]["remedy"])

    def test_corruption_only_past_64_mib(self):
        os.environ.update(
            FAKE_CUDA_FAULTS="corrupt=64M", FAKE_CUDA_MEMORY="1G", GPUFERRY_DISABLE="zero-copy"
        )
        self.assertIn("offset 64 MiB", self.assert_survived("corrupt", size="65M")["why"])
        self.assert_named("corrupt", EVERY_KIND)

    def test_corruption_in_one_direction(self):
        os.environ["FAKE_CUDA_FAULTS"] = "corrupt:1-0=0"
        self.assertEqual(faults_in(self.doctor()), set())
        self.assertEqual(self.copy("force-peer")["routes"][0], "peer")
        self.assert_survived("corrupt", pair=BACKWARD)
        self.assert_named("corrupt", EVERY_KIND, pair=BACKWARD)

    def test_a_hang_is_waited_for_once(self):
        os.environ.update(FAKE_CUDA_FAULTS="hang", GPUFERRY_PROOF_TIMEOUT_MS="1500")
        self.assert_survived("hang")
        report = self.assert_named("hang", ["default"])
        self.assertEqual({check["memory"] for check in report["checks"]}, {"default"})

    def test_a_crash(self):
        os.environ["FAKE_CUDA_FAULTS"] = "crash"
        self.assert_survived("crash")
        self.assert_named("crash", EVERY_KIND)

    def test_staged_is_chosen_over_a_slow_peer(self):
        os.environ.update(FAKE_CUDA_FAULTS="slow:0-1=20,ptx", FAKE_CUDA_LATE="0")
        seen = self.copy()
        self.assertEqual((seen["peer"], seen["routes"][-1]), ("ok", "staged"))
        self.assertIn("times as long as staged", seen["why"])
        self.assertIn("slow-peer", [finding["topic"] for finding in self.doctor()["findings"]])

    def test_the_first_copy_does_not_wait_for_a_proof_that_never_ends(self):
        os.environ.update(FAKE_CUDA_FAULTS="hang", GPUFERRY_PROOF_TIMEOUT_MS="3600000")
        self.assertEqual(self.assert_survived("untried", "once")["routes"], ["staged"])

    def test_doctor_clears_a_fault_that_has_been_cured(self):
        os.environ["FAKE_CUDA_FAULTS"] = "drop"
        self.assert_survived("corrupt")
        os.environ["FAKE_CUDA_FAULTS"] = ""
        self.assertEqual(self.copy("once")["peer"], "corrupt")
        self.assertEqual(faults_in(self.doctor()), set())
        self.assertEqual(self.copy("once")["peer"], "ok")


class PeerAccess(FaultTest):
    def uses(self, report):
        return {
            (check["use"], check["status"])
            for check in report["peer_access"]
            if check["memory"] == "default"
        }

    def test_a_sound_link_shows_in_the_text_the_page_and_the_json(self):
        page = self.folder / "page.html"
        text = self.run_tool("doctor", "--from", "cuda:0", "--to", "cuda:1", "--html", page).stdout
        self.assertIn("kernel-stores ok  kernel-loads ok  ipc ok", text)
        self.assertIn("checks of kernel stores", page.read_text())
        self.assertEqual({status for _, status in self.uses(self.doctor())}, {"ok"})

    def assert_only_kernels_fail(self, status):
        report = self.doctor(exit_code=1)
        self.assertEqual(faults_in(report), set())
        self.assertEqual(
            self.uses(report), {("kernel-stores", status), ("kernel-loads", status), ("ipc", "ok")}
        )
        return report["findings"][0]

    def test_kernels_that_lose_their_bytes(self):
        os.environ["FAKE_CUDA_FAULTS"] = "peer-kernel-drop"
        self.assertIn("NCCL_P2P_DISABLE=1", self.assert_only_kernels_fail("corrupt")["remedy"])

    def test_kernels_that_hang(self):
        os.environ.update(FAKE_CUDA_FAULTS="peer-kernel-hang", GPUFERRY_PROOF_TIMEOUT_MS="1500")
        self.assertIn("NCCL will hang too", self.assert_only_kernels_fail("hang")["cause"])

    def test_reads_from_another_process(self):
        os.environ["FAKE_CUDA_FAULTS"] = "ipc-corrupt=1M"
        report = self.doctor(exit_code=1)
        self.assertIn(("ipc", "corrupt"), self.uses(report))
        self.assertIn("CUDA IPC", report["findings"][0]["cause"])

    def test_a_source_that_is_kept_for_the_next_pair_still_finds_its_fault(self):
        os.environ.update(
            FAKE_CUDA_DEVICES="3",
            FAKE_CUDA_MEMORY="16M",
            FAKE_CUDA_FAULTS="memory=64M,corrupt:0-2=1536K",
        )
        report = self.run_json("doctor", "--from", "cuda:0", exit_code=1)
        broken = {(c["dst"], c["route"]) for c in report["checks"] if c["status"] == "corrupt"}
        self.assertEqual(broken, {("cuda:2", "peer")})

    def test_only_doctor_reaches_the_far_end(self):
        os.environ["FAKE_CUDA_FAULTS"] = "corrupt=6M"
        self.assertEqual(self.copy()["peer"], "ok")
        self.assertIn(("peer", "default", "corrupt"), faults_in(self.doctor(exit_code=1)))


class AmdExtension(FaultTest):
    def setUp(self):
        super().setUp()
        os.environ["OCL_ICD_VENDORS"] = os.environ["FAKE_ICD_VENDORS"]

    def test_working(self):
        seen = self.copy("force-peer", pair=OPENCL)
        self.assertEqual((seen["peer"], set(seen["routes"])), ("ok", {"peer"}))
        statuses = {check["route"]: check["status"] for check in self.doctor(OPENCL)["checks"]}
        self.assertEqual((statuses["peer"], statuses["local"]), ("ok", "unavailable"))

    def test_bench_measures_it_beside_migration(self):
        ends = ["--from", OPENCL[0], "--to", OPENCL[1], "--sizes", "64K", "--seconds", "0.02"]
        for route, expected in ("peer", {"peer"}), ("all", {"peer", "staged", "migrate"}):
            rows = self.run_json("bench", *ends, "--route", route)["results"]
            self.assertLessEqual(expected, {row["route"] for row in rows if row["verified"]})

    def test_segfaulting(self):
        os.environ["FAKE_ICD_P2P"] = "crash"
        self.assertIn("Segmentation fault", self.assert_survived("crash", pair=OPENCL)["why"])
        report = self.assert_named("crash", ["default"], pair=OPENCL)
        self.assertIn("cl_amd_copy_buffer_p2p", report["findings"][0]["cause"])


if __name__ == "__main__":
    unittest.main()
