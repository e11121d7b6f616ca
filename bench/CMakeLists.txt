# Timing, checking and the raw-driver baselines behind `gpuferry bench`.
add_library(ferry_bench STATIC
  baselines.c
  batch.c
  checker.c
  contiguous.c
  course.c
  lane.c
  lane_cuda.c
  lane_opencl.c
  pattern.c
  payload.c
  piecewise.c
  pinned.c
  pipeline.c
  race.c
  result.c
  shape.c
  shaped.c
  shaped_course.c
  station.c
  zero_copy.c)
target_include_directories(ferry_bench PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(ferry_bench PUBLIC gpuferry ferry_drivers ferry_base)

set(check_sources
  ${PROJECT_SOURCE_DIR}/src/kernel/abi.h
  ${PROJECT_SOURCE_DIR}/src/kernel/dialect.h
  ${CMAKE_CURRENT_SOURCE_DIR}/kernels/words.h
  ${CMAKE_CURRENT_SOURCE_DIR}/kernels/check.h)
ferry_embed_ptx(ferry_bench bench_ptx ${CMAKE_CURRENT_SOURCE_DIR}/kernels/cuda.cu ${check_sources})
ferry_embed_text(ferry_bench bench_opencl_c ${check_sources})
