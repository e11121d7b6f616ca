# Errors, clock and text: linked into the library, and separately into the tool and the tests.
add_library(ferry_base STATIC base/clock.c base/error.c base/text.c)
target_include_directories(ferry_base PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(ferry_base PUBLIC Threads::Threads m)

# The vendors' entry points, which the baselines and tests also call directly.
find_path(OPENCL_INCLUDE_DIR CL/cl.h REQUIRED)
add_library(ferry_drivers STATIC backend/cuda/driver.c backend/opencl/driver.c)
target_include_directories(ferry_drivers SYSTEM PUBLIC ${OPENCL_INCLUDE_DIR})
target_link_libraries(ferry_drivers PUBLIC ferry_base ${CMAKE_DL_LIBS})

add_subdirectory(kernel)
