pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# To add a test, see ferry_add_test() and ferry_add_cmocka_test() in here.
include(environment.cmake)

add_subdirectory(fake_cuda)
if(NOT TARGET gpuferry)
  return()
endif()

add_library(ferry_test_support STATIC support/block.c support/groups.c support/lane.c support/rig.c
            support/trial.c)
target_include_directories(ferry_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(ferry_test_support PUBLIC gpuferry ferry_drivers PkgConfig::CMOCKA)

# ferry_add_suite(FOLDER GROUPS name... [LIBRARIES target...] [ENVIRONMENT VARIABLE=value...])
# Builds test_FOLDER from the folder's main.c and a file for each group, and adds each as a test.
function(ferry_add_suite folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "GROUPS;LIBRARIES;ENVIRONMENT")
  add_executable(test_${folder} ${folder}/main.c)
  target_link_libraries(test_${folder} PRIVATE ferry_test_support ${arg_LIBRARIES})
  foreach(group IN LISTS arg_GROUPS)
    target_sources(test_${folder} PRIVATE ${folder}/${group}.c)
    ferry_add_test(${folder}.${group} COMMAND test_${folder} ${group} ENVIRONMENT ${arg_ENVIRONMENT})
  endforeach()
endfunction()

ferry_add_suite(conformance GROUPS copies requests ordering wrapping lifetime refusals)
ferry_add_suite(stand_in GROUPS peers failures settings LIBRARIES fake_cuda
                ENVIRONMENT FAKE_CUDA_DEVICES=10)

add_subdirectory(backend)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/cli/CMakeLists.txt)
  add_subdirectory(cli)
endif()
