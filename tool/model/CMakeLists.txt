add_library(ferry_machine_plan STATIC machine_advice.c machine_plan.c sharing.c sharing_named.c)
target_link_libraries(ferry_machine_plan PUBLIC ferry_plan ferry_machine)
