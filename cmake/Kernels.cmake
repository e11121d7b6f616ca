# Building kernels into a binary as PTX and as source text.

# clang needs no toolkit and targets older cards and drivers than a current nvcc does.
find_program(FERRY_CLANG NAMES clang clang-20 clang-19 clang-18 clang-17 clang-16 clang-15 clang-14)
find_program(FERRY_NVCC nvcc PATHS /usr/local/cuda/bin)
if(FERRY_CLANG)
  set(FERRY_PTX_COMMAND ${FERRY_CLANG} -x cuda --cuda-device-only --cuda-gpu-arch=sm_50
      --cuda-path=${PROJECT_BINARY_DIR}/no-toolkit -nocudainc -nocudalib -O3 -fno-strict-aliasing -S)
elseif(FERRY_NVCC)
  set(FERRY_PTX_COMMAND ${FERRY_NVCC} -x cu -ptx -O3)
else()
  message(WARNING "Neither clang nor nvcc was found: CUDA copies will use the copy engines alone.")
endif()

# Adds `const char <symbol>[]` to a target: the text of the files that follow, joined.
function(ferry_embed_text target symbol)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.c)
  string(REPLACE ";" "|" inputs "${ARGN}")
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DOUTPUT=${output} -DSYMBOL=${symbol} -DINPUTS=${inputs}
            -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    DEPENDS ${ARGN} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    VERBATIM)
  target_sources(${target} PRIVATE ${output})
endfunction()

# Adds `const char <symbol>[]` to a target: `source` as PTX, or "" without a compiler for it.
# Further arguments are the headers that it includes.
function(ferry_embed_ptx target symbol source)
  if(NOT FERRY_PTX_COMMAND)
    ferry_embed_text(${target} ${symbol})
    return()
  endif()
  set(ptx ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.ptx)
  add_custom_command(
    OUTPUT ${ptx}
    COMMAND ${FERRY_PTX_COMMAND} -I${PROJECT_SOURCE_DIR}/src -o ${ptx} ${source}
    DEPENDS ${source} ${ARGN}
    VERBATIM)
  ferry_embed_text(${target} ${symbol} ${ptx})
endfunction()
