ferry_add_cmocka_test(plan_choice SOURCES test_choice.c LIBRARIES ferry_plan)
