ferry_add_cmocka_test(collectives_schedules
  SOURCES test_schedules.c simulator.c ${PROJECT_SOURCE_DIR}/src/comm/schedule.c)
ferry_add_cmocka_test(collectives_elements SOURCES test_elements.c reference.c LIBRARIES m)

add_library(ferry_test_collectives STATIC batch.c cases.c own_ranks.c reference.c)
target_link_libraries(ferry_test_collectives PUBLIC ferry_test_rank_procs ferry_base m)

# No test traffic leaves loopback, and proofs are quicker on devices that seem small.
set(small_machine FAKE_CUDA_MEMORY=16M FAKE_CUDA_FAULTS=memory=1G
    UCX_NET_DEVICES=lo UCX_TLS=tcp,self UCX_LOG_LEVEL=fatal)
foreach(topic host_driven split)
  ferry_add_cmocka_test(collectives_${topic} SOURCES test_${topic}.c
                        LIBRARIES ferry_test_collectives ENVIRONMENT ${small_machine})
endforeach()
