cmake_minimum_required(VERSION 3.18)
project(gpuferry VERSION 0.1.0 LANGUAGES C)

option(FERRY_TESTS "Build the tests" ON)
option(FERRY_EXAMPLES "Build the examples" ON)
option(FERRY_WERROR "Treat warnings as errors" OFF)
set(FERRY_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -fno-semantic-interposition -fno-plt)
# Messages are cut to their buffers on purpose.
add_compile_options($<$<C_COMPILER_ID:GNU>:-Wno-format-truncation>)
if(FERRY_WERROR)
  add_compile_options(-Werror)
endif()
if(FERRY_SANITIZE)
  add_compile_options(-fsanitize=${FERRY_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${FERRY_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
include(cmake/Kernels.cmake)

add_subdirectory(src)
add_subdirectory(preload/cupti)
add_subdirectory(tool)
add_subdirectory(bench)
if(FERRY_EXAMPLES)
  add_subdirectory(examples/lbm)
endif()

include(cmake/Install.cmake)

if(FERRY_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
