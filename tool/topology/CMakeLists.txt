# Linked into the tool alone, so that a program which only copies needs neither hwloc nor Expat.
add_library(ferry_machine STATIC link.c machine.c pci.c)
target_link_libraries(ferry_machine PUBLIC ferry_tool_common)

add_library(ferry_topology STATIC
  benchmark_run.c discover.c load.c machine_file.c merge.c nvml.c read_hwloc.c read_machine.c
  read_nccl.c read_nvbandwidth.c read_p2p.c read_smi.c scan.c smi_header.c xml.c)
target_link_libraries(ferry_topology
  PUBLIC ferry_machine
  PRIVATE PkgConfig::EXPAT PkgConfig::HWLOC PkgConfig::JANSSON ${CMAKE_DL_LIBS})
