find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)

add_executable(probe_application application.c)
target_link_libraries(probe_application PRIVATE gpuferry ferry_base PkgConfig::JANSSON)

# Small devices keep each proof short.
foreach(topic faults helper cache guest)
  ferry_add_test(probe_${topic}
    COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_${topic}.py
    ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/tool
                GPUFERRY_TOOL=$<TARGET_FILE:gpuferry_cli>
                GPUFERRY_APPLICATION=$<TARGET_FILE:probe_application>
                GPUFERRY_LIBRARY=$<TARGET_SONAME_FILE:gpuferry>
                FAKE_ICD_VENDORS=${PROJECT_BINARY_DIR}/tests/fake_icd/vendors
                FAKE_CUDA_MEMORY=16M)
endforeach()
