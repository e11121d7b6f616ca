pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
include(environment.cmake)

add_subdirectory(fake_cuda)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/cli/CMakeLists.txt)
  add_subdirectory(cli)
endif()
