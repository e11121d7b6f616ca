# Every library and compiler that the build looks for. All are looked for before anything fails, so
# that one message names everything that is missing.

set(missing "")
set(missing_packages "")

# Notes that `what`, from Debian's `package`, is missing unless the variable `found` is true.
macro(ferry_require found what package)
  if(NOT ${found})
    string(APPEND missing "  ${what}\n")
    string(APPEND missing_packages " ${package}")
  endif()
endmacro()

# Makes the target PkgConfig::<name>. Without pkg-config, `header` tells what else to install.
macro(ferry_require_library name module header what package)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(${name} QUIET IMPORTED_TARGET GLOBAL ${module})
    ferry_require(${name}_FOUND "${what}" ${package})
  else()
    find_path(${name}_HEADER_DIR ${header})
    ferry_require(${name}_HEADER_DIR "${what}" ${package})
  endif()
endmacro()

find_package(Threads REQUIRED)
find_package(PkgConfig QUIET)
ferry_require(PKG_CONFIG_FOUND "pkg-config" pkg-config)

ferry_require_library(JANSSON jansson jansson.h "Jansson" libjansson-dev)
find_path(OPENCL_INCLUDE_DIR CL/cl.h)
ferry_require(OPENCL_INCLUDE_DIR "the OpenCL headers" opencl-headers)

if(FERRY_CUDA_KERNELS)
  ferry_find_ptx_compiler()
  ferry_require(FERRY_PTX_COMMAND
    "clang or nvcc, for the CUDA kernels (-DFERRY_CUDA_KERNELS=OFF goes without)" clang)
endif()

if(FERRY_TOOL)
  set(for_tool "for the tool (-DFERRY_TOOL=OFF builds the library alone)")
  ferry_require_library(HWLOC hwloc>=2.1 hwloc.h "hwloc 2.1 or later, ${for_tool}" libhwloc-dev)
  ferry_require_library(EXPAT expat expat.h "Expat, ${for_tool}" libexpat1-dev)
  ferry_require_library(SQLITE sqlite3>=3.31 sqlite3.h "SQLite 3.31 or later, ${for_tool}"
                        libsqlite3-dev)
  ferry_require_library(ZLIB zlib zlib.h "zlib, ${for_tool}" zlib1g-dev)
endif()

# UCX is opened at run time, so the build needs only its headers, and goes on without them.
if(FERRY_UCX)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(UCX_MODULE QUIET ucx)
  endif()
  find_path(UCX_INCLUDE_DIR ucp/api/ucp.h HINTS ${UCX_MODULE_INCLUDEDIR})
endif()
set(FERRY_HAS_UCX OFF)
if(FERRY_UCX AND UCX_INCLUDE_DIR)
  set(FERRY_HAS_UCX ON)
endif()

if(FERRY_TESTS)
  set(for_tests "for the tests (-DFERRY_TESTS=OFF leaves them out)")
  ferry_require_library(CMOCKA cmocka cmocka.h "cmocka, ${for_tests}" libcmocka-dev)
  find_package(Python3 3.10 QUIET COMPONENTS Interpreter)
  ferry_require(Python3_FOUND "Python 3.10 or later, ${for_tests}" python3)
  ferry_require(FERRY_HAS_UCX "the UCX headers, ${for_tests}" libucx-dev)
elseif(FERRY_UCX AND missing)
  ferry_require(FERRY_HAS_UCX "the UCX headers, only for ranks on several nodes" libucx-dev)
endif()

if(missing)
  message(FATAL_ERROR "gpuferry cannot be built without:\n${missing}"
    "On Debian or Ubuntu, run:\n  sudo apt-get install${missing_packages}\n"
    "For libraries in a prefix of your own, name it in CMAKE_PREFIX_PATH.")
endif()
if(FERRY_UCX AND NOT FERRY_HAS_UCX)
  message(WARNING "The UCX headers (libucx-dev) were not found, so this build's ranks cannot reach "
    "another node. -DFERRY_UCX=OFF silences this.")
endif()

# Installed binaries keep the run path of libraries in a private prefix. CMake knows those that are
# linked; dlopen() also searches the run path of its caller, so UCX's folder is added by hand.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
if(FERRY_HAS_UCX)
  find_library(UCX_LIBRARY ucp HINTS ${UCX_INCLUDE_DIR}/../lib ${UCX_MODULE_LIBDIR})
  get_filename_component(ucx_folder "${UCX_LIBRARY}" DIRECTORY)
  if(UCX_LIBRARY AND NOT ucx_folder IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
    list(APPEND CMAKE_BUILD_RPATH ${ucx_folder})
    list(APPEND CMAKE_INSTALL_RPATH ${ucx_folder})
  endif()
endif()
