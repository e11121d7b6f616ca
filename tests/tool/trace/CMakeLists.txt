find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)

add_library(fake_cupti SHARED fake_cupti.c)
target_include_directories(fake_cupti PUBLIC ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/src
                           ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR})
target_link_libraries(fake_cupti PRIVATE Threads::Threads)
set_target_properties(fake_cupti PROPERTIES OUTPUT_NAME cupti-stand-in)
add_library(fake_ferry SHARED fake_ferry.c)
target_link_libraries(fake_ferry PUBLIC fake_cupti)
set_target_properties(fake_ferry PROPERTIES OUTPUT_NAME gpuferry SUFFIX .so.stand-in)
add_executable(traced_program program.c)
target_link_libraries(traced_program PRIVATE fake_ferry ferry_drivers)
add_dependencies(traced_program fake_cuda)

foreach(topic command format memory what_if)
  ferry_add_test(tool_trace_${topic}
    COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_${topic}.py
    ENVIRONMENT GPUFERRY_TOOL=$<TARGET_FILE:gpuferry_cli> PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/tool
                TRACED_PROGRAM=$<TARGET_FILE:traced_program> SANITIZERS=${FERRY_SANITIZE})
endforeach()

# Older toolkits lack the newest records and calls.
find_path(CUPTI_INCLUDE_DIR cupti_version.h PATHS /usr/local/cuda/include)
if(CUPTI_INCLUDE_DIR)
  file(STRINGS ${CUPTI_INCLUDE_DIR}/cupti_version.h cupti_is_recent REGEX "API_VERSION 1[3-9]....")
endif()
if(cupti_is_recent)
  ferry_add_cmocka_test(cupti_abi SOURCES test_cupti_abi.c)
  target_include_directories(test_cupti_abi SYSTEM PRIVATE ${CUPTI_INCLUDE_DIR})
else()
  ferry_add_test(cupti_abi COMMAND sh -c "exit 77")
endif()
