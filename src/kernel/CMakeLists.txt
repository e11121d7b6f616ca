set(modules zero_copy pack codec reduce reduce_fp64)
set(shared_headers abi.h dialect.h move.h)
list(TRANSFORM shared_headers PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)

add_library(ferry_kernels STATIC table.c modules.c)
target_link_libraries(ferry_kernels PUBLIC ferry_base)
# Every kernel has the same parameters, and views its bytes through wider types.
target_compile_options(ferry_kernels PRIVATE -Wno-unused-parameter -fno-strict-aliasing)

foreach(module IN LISTS modules)
  set(stem ${CMAKE_CURRENT_SOURCE_DIR}/${module})
  string(REGEX REPLACE "_fp64$" "" header ${stem})
  target_sources(ferry_kernels PRIVATE ${stem}.c)
  ferry_embed_ptx(ferry_kernels ${module}_ptx ${stem}.c ${header}.h ${shared_headers})
  ferry_embed_text(ferry_kernels ${module}_opencl_c ${shared_headers} ${header}.h ${stem}.c)
endforeach()
