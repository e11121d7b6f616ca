# For bench/trace/overhead.py. It is never installed.
add_library(trace-floor MODULE EXCLUDE_FROM_ALL trace/floor.c ${PROJECT_SOURCE_DIR}/preload/cupti/cupti.c)
target_include_directories(trace-floor PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(trace-floor PRIVATE ferry_drivers)
target_link_options(trace-floor PRIVATE LINKER:-z,nodelete
  LINKER:--version-script=${PROJECT_SOURCE_DIR}/preload/cupti/exports.map)
set_target_properties(trace-floor PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# For bench/peers/nccl_collectives.py, which looks for it beside the tool.
add_library(hide-cuda-ipc MODULE peers/hide_cuda_ipc.c)
target_link_libraries(hide-cuda-ipc PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(hide-cuda-ipc PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_executable(halo-bench run/halo.c)
target_include_directories(halo-bench PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(halo-bench PRIVATE gpuferry ferry_drivers)
set_target_properties(halo-bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_executable(staged_by_device peers/staged_by_device.c)
target_link_libraries(staged_by_device PRIVATE gpuferry ferry_base)

add_executable(coded_copy_async peers/coded_copy_async.c)
target_link_libraries(coded_copy_async PRIVATE ferry_bench ferry_tensor)
