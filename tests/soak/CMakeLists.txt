add_executable(soak collectives.c copies.c main.c mirror.c)
target_link_libraries(soak PRIVATE gpuferry Threads::Threads)
if(FERRY_SANITIZE)
  target_compile_definitions(soak PRIVATE SANITIZED)
endif()

# A short run on few devices, since every pair is proven first. Without names it takes them all.
set(devices host cuda:0)
if(POCL_ICD)
  list(APPEND devices opencl:0)
endif()
ferry_add_test(soak COMMAND soak --seconds 4 ${devices}
               ENVIRONMENT FAKE_CUDA_MEMORY=96M GPUFERRY_IDLE_MS=100)
