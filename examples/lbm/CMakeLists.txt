# Builds inside gpuferry's tree, or alone against an installed gpuferry:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.18)

if(TARGET gpuferry)
  set(gpuferry gpuferry)
  set(ptx_command ${FERRY_PTX_COMMAND})
else()
  project(lbm LANGUAGES C)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo)
  endif()
  find_package(gpuferry REQUIRED)
  set(gpuferry gpuferry::gpuferry)

  # clang makes PTX without the CUDA toolkit.
  find_program(CLANG NAMES clang clang-20 clang-19 clang-18 clang-17 clang-16 clang-15 clang-14)
  find_program(NVCC nvcc PATHS /usr/local/cuda/bin)
  if(CLANG)
    set(ptx_command ${CLANG} -x cuda --cuda-device-only --cuda-gpu-arch=sm_50
        --cuda-path=${PROJECT_BINARY_DIR}/no-toolkit -nocudainc -nocudalib -O3 -fno-strict-aliasing -S)
  elseif(NVCC)
    set(ptx_command ${NVCC} -x cu -ptx -O3)
  else()
    message(WARNING "Neither clang nor nvcc was found: lbm will refuse CUDA devices.")
  endif()
endif()

find_package(ZLIB REQUIRED)
find_path(OPENCL_INCLUDE_DIR CL/cl.h REQUIRED)

add_executable(lbm box.c check.c driver.c exchange_naive.c exchange_none.c exchange_prepared.c
               fields.c main.c picture.c processor.c processor_cuda.c processor_host.c
               processor_opencl.c settings.c)
target_compile_definitions(lbm PRIVATE _GNU_SOURCE)
target_include_directories(lbm SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
target_link_libraries(lbm PRIVATE ${gpuferry} ZLIB::ZLIB ${CMAKE_DL_LIBS} m)
set_target_properties(lbm PROPERTIES C_STANDARD 11 C_EXTENSIONS OFF
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Adds `const char <symbol>[]` to lbm: the text of the files that follow, joined.
function(lbm_embed symbol)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake)
  string(REPLACE ";" "|" inputs "${ARGN}")
  add_custom_command(OUTPUT ${symbol}.c DEPENDS ${ARGN} ${script} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DSYMBOL=${symbol} -DINPUTS=${inputs} -P ${script})
  target_sources(lbm PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.c)
endfunction()

set(model ${CMAKE_CURRENT_SOURCE_DIR}/model.h)
set(kernels ${CMAKE_CURRENT_SOURCE_DIR}/kernels.h)
lbm_embed(lbm_opencl_c ${model} ${kernels})
if(ptx_command)
  set(ptx ${CMAKE_CURRENT_BINARY_DIR}/lbm_ptx.ptx)
  add_custom_command(OUTPUT ${ptx} DEPENDS ${model} ${kernels} VERBATIM
    COMMAND ${ptx_command} -o ${ptx} ${kernels})
  lbm_embed(lbm_ptx ${ptx})
else()
  lbm_embed(lbm_ptx)
endif()
