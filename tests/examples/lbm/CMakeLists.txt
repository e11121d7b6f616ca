find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)

add_library(lbm_guest_kernels MODULE guest_kernels.c)
target_include_directories(lbm_guest_kernels PRIVATE ${PROJECT_SOURCE_DIR}/tests
                           ${PROJECT_SOURCE_DIR}/examples/lbm)

set(environment LBM=$<TARGET_FILE:lbm> FAKE_CUDA_KERNELS=$<TARGET_FILE:lbm_guest_kernels>
    FAKE_CUDA_MEMORY=32M)
if(POCL_ICD)
  list(APPEND environment HAVE_POCL=1)
endif()
ferry_add_test(examples_lbm COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_lbm.py
               ENVIRONMENT ${environment})

# A program that is not sanitized cannot load a library that is.
if(NOT FERRY_SANITIZE)
  ferry_add_test(examples_lbm_standalone
    COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_standalone.py
    ENVIRONMENT ${environment} GPUFERRY_BUILD=${PROJECT_BINARY_DIR} CMAKE=${CMAKE_COMMAND}
                "CMAKE_GENERATOR=${CMAKE_GENERATOR}")
endif()
