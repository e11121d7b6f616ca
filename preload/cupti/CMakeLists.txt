# Loaded into the traced program by the CUDA driver. Its thread and exit handler outlive dlclose().
add_library(gpuferry-trace MODULE activities.c addresses.c calls.c cupti.c inject.c spool.c)
target_include_directories(gpuferry-trace PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(gpuferry-trace PRIVATE ferry_drivers)
target_link_options(gpuferry-trace PRIVATE LINKER:-z,nodelete
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(gpuferry-trace PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
