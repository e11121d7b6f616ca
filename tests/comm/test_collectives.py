"""Runs check_collectives, which compares every collective with MPI's."""

import os
import unittest

from launch import LaunchTest

MIXED = "cuda:0,opencl:0,host,cuda:0,cuda:1"


class Collectives(LaunchTest):
    def check(self, ranks, devices=MIXED, transport="auto"):
        program = os.environ["GPUFERRY_CHECK"]
        output = self.launch(ranks, program, devices, GPUFERRY_TRANSPORT=transport).stdout
        self.assertIn(f"on {ranks} ranks match MPI", output)
        return output

    def test_they_match_mpi_on_mixed_devices(self):
        for ranks in (1, 2, 5, 8):
            with self.subTest(ranks=ranks):
                self.check(ranks)

    def test_the_bits_depend_on_neither_the_run_nor_the_transport(self):
        devices = "cuda:0,cuda:1,opencl:0"
        self.assertEqual(self.check(3, devices, "ipc"), self.check(3, devices, "net"))


if __name__ == "__main__":
    unittest.main()
