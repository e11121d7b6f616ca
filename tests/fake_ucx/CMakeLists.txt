# UCX with CUDA support, as a layer over the installed one. It is never installed.
find_library(UCP_LIBRARY libucp.so.0)
if(NOT FERRY_HAS_UCX OR NOT UCP_LIBRARY)
  ferry_add_test(comm_ucx COMMAND sh -c "exit 77")
  return()
endif()

# The layer takes the real library's name, so it depends on that by its path: this stub's soname.
file(GENERATE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/empty.c CONTENT "typedef int empty;\n")
add_library(real_ucp SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
set_target_properties(real_ucp PROPERTIES NO_SONAME ON)
target_link_options(real_ucp PRIVATE LINKER:-soname,${UCP_LIBRARY})

add_library(fake_ucx MODULE card.c messages.c)
set_target_properties(fake_ucx PROPERTIES OUTPUT_NAME ucp SUFFIX .so.0)
target_include_directories(fake_ucx PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_include_directories(fake_ucx SYSTEM PRIVATE ${UCX_INCLUDE_DIR})
target_link_options(fake_ucx PRIVATE LINKER:--no-as-needed LINKER:--exclude-libs,ALL)
target_link_libraries(fake_ucx PRIVATE ferry_drivers $<TARGET_FILE:real_ucp>)
add_dependencies(fake_ucx real_ucp)

# No test traffic leaves loopback.
ferry_add_cmocka_test(comm_ucx SOURCES ../comm/test_ucx.c LIBRARIES ferry_test_rank_procs
  ENVIRONMENT FAKE_CUDA_MEMORY=64M UCX_NET_DEVICES=lo UCX_TLS=tcp,self
              LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR}:${PROJECT_BINARY_DIR}/tests/fake_cuda)
add_dependencies(test_comm_ucx fake_ucx)
