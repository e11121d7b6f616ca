add_library(ferry_tensor STATIC tensor/npy.c tensor/safetensors.c tensor/tensor.c)
target_link_libraries(ferry_tensor PUBLIC ferry_tool_common PkgConfig::JANSSON)

# Timing, checking and the raw-driver baselines behind `gpuferry bench`.
add_library(ferry_bench STATIC
  baselines.c
  batch.c
  checker.c
  contiguous.c
  bench_buffers.c
  raw_queue.c
  raw_queue_cuda.c
  raw_queue_opencl.c
  single_device.c
  pattern.c
  payload.c
  piecewise.c
  pinned.c
  pipeline.c
  timer.c
  ranks/rank_timer.c
  ranks/collective.c
  ranks/launcher.c
  ranks/nccl.c
  ranks/operands.c
  ranks/ping_pong.c
  ranks/rank_data.c
  ranks/rank_graphs.c
  ranks/rank_group.c
  result.c
  bench_layout.c
  noncontiguous.c
  layout_buffers.c
  bench_device.c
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

# The tool opens this only under a launcher, and so starts where MPI is missing.
find_package(MPI QUIET COMPONENTS C)
if(MPI_C_FOUND)
  add_library(gpuferry-mpi MODULE ranks/mpi_module.c)
  target_include_directories(gpuferry-mpi PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(gpuferry-mpi PRIVATE MPI::MPI_C)
  set_target_properties(gpuferry-mpi PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  add_dependencies(ferry_bench gpuferry-mpi)
else()
  message(STATUS "MPI was not found: bench and doctor will not run under mpirun.")
endif()
