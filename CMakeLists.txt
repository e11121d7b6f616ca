cmake_minimum_required(VERSION 3.18)
project(gpuferry VERSION 0.1.0 LANGUAGES NONE)

# Dependencies.cmake cannot look for anything without a compiler, so a script names the rest.
include(CheckLanguage)
check_language(C)
if(NOT CMAKE_C_COMPILER)
  unset(CMAKE_C_COMPILER CACHE)
  execute_process(COMMAND ${PROJECT_SOURCE_DIR}/scripts/install-packages --list build
                  OUTPUT_VARIABLE advice)
  message(FATAL_ERROR "gpuferry cannot be built without a C compiler.\n${advice}")
endif()
enable_language(C)

include(CMakeDependentOption)
option(FERRY_TOOL "Build the gpuferry tool and its tracer" ON)
cmake_dependent_option(FERRY_TESTS "Build the tests" ON FERRY_TOOL OFF)
cmake_dependent_option(FERRY_EXAMPLES "Build the examples" ON FERRY_TOOL OFF)
option(FERRY_CUDA_KERNELS "Build the CUDA kernels, which needs clang or nvcc" ON)
option(FERRY_UCX "Reach other nodes through UCX, if its headers are found" ON)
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

include(cmake/Kernels.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(src)
if(FERRY_TOOL)
  add_subdirectory(preload/cupti)
  add_subdirectory(tool)
  add_subdirectory(bench)
endif()
if(FERRY_EXAMPLES)
  add_subdirectory(examples/lbm)
endif()

include(cmake/Install.cmake)

if(FERRY_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
