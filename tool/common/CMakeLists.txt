add_library(ferry_tool_common STATIC lines.c output.c)
target_include_directories(ferry_tool_common PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(ferry_tool_common PUBLIC ferry_base)
