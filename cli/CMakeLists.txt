pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

add_library(ferry_tensor STATIC tensor/npy.c tensor/safetensors.c tensor/tensor.c)
target_include_directories(ferry_tensor PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(ferry_tensor PUBLIC ferry_base PkgConfig::JANSSON)

add_executable(gpuferry_cli
  benchmark/cargo.c
  benchmark/command.c
  benchmark/export.c
  benchmark/job.c
  benchmark/load.c
  benchmark/report_cargo.c
  benchmark/report_json.c
  benchmark/report_load.c
  benchmark/report_matrix.c
  benchmark/report_page.c
  benchmark/report_text.c
  device_pairs.c
  device_text.c
  devices.c
  doctor/command.c
  doctor/examination.c
  doctor/files.c
  doctor/page.c
  doctor/pci.c
  doctor/report.c
  doctor/routes.c
  doctor/software.c
  explain.c
  html.c
  html_chart.c
  html_topology.c
  json.c
  main.c
  options.c
  profile.c
  profile_json.c
  profile_layout.c
  profile_report.c
  profile_styles.c
  ranks/bench.c
  ranks/bench_report.c
  ranks/doctor.c
  ranks/paths.c
  ranks/session.c
  session.c
  terminal.c
  topo.c
  topo_json.c
  topo_live.c
  topo_text.c
  trace/command.c
  trace/gpus.c
  trace/launch.c
  trace/merge.c
  trace/nccl_log.c
  trace/replay.c
  trace/timeline.c)
add_dependencies(gpuferry_cli gpuferry-trace)
set_source_files_properties(trace/launch.c PROPERTIES
  COMPILE_DEFINITIONS MULTIARCH_FOLDER="../lib/${CMAKE_LIBRARY_ARCHITECTURE}/gpuferry")
target_link_libraries(gpuferry_cli PRIVATE ferry_machine_plan ferry_profile ferry_tensor ferry_topology)
target_link_libraries(gpuferry_cli PRIVATE ferry_bench ferry_machine gpuferry ferry_base PkgConfig::JANSSON)
set_target_properties(gpuferry_cli PROPERTIES
  OUTPUT_NAME gpuferry
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
