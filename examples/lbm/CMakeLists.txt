add_executable(lbm box.c check.c exchange_naive.c exchange_none.c exchange_prepared.c fields.c main.c
               picture.c processor.c processor_cuda.c processor_host.c processor_opencl.c
               settings.c)
target_link_libraries(lbm PRIVATE gpuferry ferry_drivers PkgConfig::ZLIB)
set_target_properties(lbm PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

set(model ${CMAKE_CURRENT_SOURCE_DIR}/model.h)
set(kernels ${CMAKE_CURRENT_SOURCE_DIR}/kernels.h)
ferry_embed_ptx(lbm lbm_ptx ${kernels} ${model})
ferry_embed_text(lbm lbm_opencl_c ${model} ${kernels})
