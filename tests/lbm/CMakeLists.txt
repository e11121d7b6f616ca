find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)

set(environment LBM=$<TARGET_FILE:lbm>)
if(POCL_ICD)
  list(APPEND environment HAVE_POCL=1)
endif()
ferry_add_test(lbm COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_lbm.py
               ENVIRONMENT ${environment})
