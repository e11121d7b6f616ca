find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)

# These need an OpenCL device beside the stand-in's.
if(NOT POCL_ICD)
  ferry_add_test(cli COMMAND sh -c "exit 77")
  return()
endif()

foreach(topic usage bench cargo doctor explain patterns)
  ferry_add_test(cli_${topic}
    COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_${topic}.py
    ENVIRONMENT GPUFERRY_TOOL=$<TARGET_FILE:gpuferry_cli>)
endforeach()

ferry_add_cmocka_test(bench_checker SOURCES test_checker.c LIBRARIES ferry_bench)
