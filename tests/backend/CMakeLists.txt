# Empty files shadow the real libraries, so that none loads on any machine.
set(unloadable ${CMAKE_CURRENT_BINARY_DIR}/unloadable)
file(WRITE ${unloadable}/libcuda.so.1 "")
file(WRITE ${unloadable}/libOpenCL.so.1 "")
foreach(version "" .5 .6 .7)
  file(WRITE ${unloadable}/libamdhip64.so${version} "")
endforeach()
ferry_add_cmocka_test(no_driver SOURCES test_no_driver.c LIBRARIES ferry_test_support
                      ENVIRONMENT LD_LIBRARY_PATH=${unloadable} ROCM_PATH=${unloadable})
ferry_add_test(no_device COMMAND test_no_driver
               ENVIRONMENT FAKE_CUDA_DEVICES=0 OCL_ICD_VENDORS=${unloadable})
ferry_add_cmocka_test(late_driver SOURCES test_late_driver.c LIBRARIES ferry_test_support)
ferry_add_cmocka_test(host_copy SOURCES test_host_copy.c LIBRARIES gpuferry)
ferry_add_cmocka_test(encoder SOURCES test_encoder.c ../support/random.c LIBRARIES ferry_kernels ferry_base)

# Older toolkits lack some of the functions.
find_path(CUDA_INCLUDE_DIR cuda.h PATHS /usr/local/cuda/include)
if(CUDA_INCLUDE_DIR)
  file(STRINGS ${CUDA_INCLUDE_DIR}/cuda.h toolkit_is_recent REGEX "define CUDA_VERSION 1[2-9]")
endif()
if(toolkit_is_recent)
  ferry_add_cmocka_test(cuda_abi SOURCES test_abi.c cuda_abi_toolkit.c)
  target_include_directories(test_cuda_abi SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})
else()
  ferry_add_test(cuda_abi COMMAND sh -c "exit 77")
endif()

# scripts/install-extras puts AMD's files beside the Python environment.
get_filename_component(extras "${FERRY_PYTHON}/../../rocm" ABSOLUTE)
find_path(HIP_INCLUDE_DIR hip/hiprtc.h PATHS ${extras}/include NO_DEFAULT_PATH)
if(HIP_INCLUDE_DIR AND EXISTS ${HIP_INCLUDE_DIR}/hsa)
  ferry_add_cmocka_test(hip_abi SOURCES test_abi.c hip_abi_toolkit.c)
  target_compile_definitions(test_hip_abi PRIVATE ON_HIP)
  target_include_directories(test_hip_abi SYSTEM PRIVATE ${HIP_INCLUDE_DIR})
else()
  ferry_add_test(hip_abi COMMAND sh -c "exit 77")
endif()
find_path(HIP_LIBRARY_DIR libhiprtc.so PATHS ${extras}/lib /opt/rocm/lib NO_DEFAULT_PATH)

# Sanitizers would report on AMD's compiler, and cannot follow the wavefronts' coroutines.
if(NOT FERRY_SANITIZE)
  if(HIP_LIBRARY_DIR)
    ferry_add_cmocka_test(amd_runtime SOURCES test_amd_runtime.c LIBRARIES ferry_core
      ENVIRONMENT LD_LIBRARY_PATH= ROCM_PATH=${HIP_LIBRARY_DIR}/.. HIP_VISIBLE_DEVICES=-1)
  else()
    ferry_add_test(amd_runtime COMMAND sh -c "exit 77")
  endif()

  get_property(kernel_sources TARGET ferry_kernels PROPERTY MODULE_SOURCES)
  add_library(wavefronts SHARED wavefronts.c ${kernel_sources})
  target_include_directories(wavefronts PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
  set_target_properties(wavefronts PROPERTIES EXPORT_COMPILE_COMMANDS OFF) # lint takes the host's build
  target_compile_definitions(wavefronts PRIVATE __HIPCC_RTC__)
  target_compile_options(wavefronts PRIVATE -include ${CMAKE_CURRENT_SOURCE_DIR}/wavefronts.h -O1
    -fvisibility=hidden -fno-strict-aliasing -ffp-contract=off
    -Wno-unused-parameter -Wno-unknown-pragmas -Wno-missing-prototypes)
  ferry_add_cmocka_test(wavefronts SOURCES test_wavefronts.c LIBRARIES wavefronts ferry_core)
  ferry_add_cmocka_test(interleavings SOURCES test_interleavings.c interleaved_ranks.c ../support/random.c
                        LIBRARIES wavefronts ferry_core)
endif()

add_executable(test_hip_loading test_hip_loading.c)
target_link_libraries(test_hip_loading PRIVATE ferry_test_support)
target_compile_definitions(test_hip_loading PRIVATE BUNDLED_RUNTIME="$<TARGET_FILE:bundled_hip>")
add_dependencies(test_hip_loading bundled_hip)
foreach(case 0 1 2)
  ferry_add_test(hip_loading_${case} COMMAND test_hip_loading ${case}
                 ENVIRONMENT FAKE_HIP_DEVICES=2 FAKE_HIP_MEMORY=24M)
endforeach()

ferry_add_cmocka_test(wrong_kernel SOURCES test_wrong_kernel.c LIBRARIES ferry_test_support
  ENVIRONMENT FAKE_CUDA_DEVICES=0 POCL_EXTRA_BUILD_FLAGS=-Dget_group_id=get_global_offset)
ferry_add_cmocka_test(growing_grids SOURCES test_growing_grids.c LIBRARIES ferry_test_support
  ENVIRONMENT FAKE_CUDA_DEVICES=0 POCL_MAX_PTHREAD_COUNT=8)

ferry_add_cmocka_test(opencl_vendors SOURCES test_opencl_vendors.c LIBRARIES ferry_test_support
  ENVIRONMENT FAKE_CUDA_DEVICES=0 OCL_ICD_VENDORS=${PROJECT_BINARY_DIR}/tests/fake_icd/vendors)
add_dependencies(test_opencl_vendors fake_icd)
ferry_add_cmocka_test(amd_domain
  SOURCES test_amd_domain.c ${PROJECT_SOURCE_DIR}/src/backend/opencl/amd_domain.c)
ferry_add_cmocka_test(fork SOURCES test_fork.c LIBRARIES ferry_test_support)
if(FERRY_SANITIZE)
  target_compile_definitions(test_fork PRIVATE SANITIZED)
endif()
