# Python and the installed tree. A sanitized library cannot be loaded by programs that are not.
if(FERRY_SANITIZE)
  return()
endif()

set(FERRY_PYTHON python3 CACHE FILEPATH "A Python with what tests/requirements.txt lists")
set(pytest ${FERRY_PYTHON} -B -m pytest -q -p no:cacheprovider)
ferry_add_test(python COMMAND ${pytest} ${PROJECT_SOURCE_DIR}/tests/python
  ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/python UCX_NET_DEVICES=lo
              LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}:${PROJECT_BINARY_DIR}/tests/fake_cuda)
ferry_add_test(installed COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}
  ENVIRONMENT GPUFERRY_BUILD=${PROJECT_BINARY_DIR} FAKE_CUDA_MEMORY=64M)
set_tests_properties(python installed PROPERTIES TIMEOUT 900)
