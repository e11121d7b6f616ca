# The stand-in OpenCL driver. Only OCL_ICD_VENDORS selects it, and it is never installed.
add_library(fake_icd MODULE command.c memory.c platform.c)
target_include_directories(fake_icd PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_include_directories(fake_icd SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
target_compile_options(fake_icd PRIVATE -fvisibility=hidden)
# Its functions have OpenCL's signatures, and need few of the parameters.
target_compile_options(fake_icd PRIVATE -Wno-unused-parameter)
file(GENERATE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/vendors/stand-in.icd
     CONTENT "$<TARGET_FILE:fake_icd>\n")
