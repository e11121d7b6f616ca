# Linked into the tool alone, so that a program which only copies needs neither hwloc nor Expat.
add_library(ferry_machine STATIC link.c machine.c)
target_link_libraries(ferry_machine PUBLIC ferry_base)
