if(NOT GPUBUDGET_SLURM)
  return()
endif()

add_suite(slurm-tests SOURCES cards_test.cpp gres_detail_test.cpp LIBRARIES gb_slurm)

# Slurm's programs have no sanitizer runtime, and so cannot load a plugin that needs one.
if(NOT GPUBUDGET_SANITIZE)
  add_test(NAME Slurm.JobsAreHeldToTheirShardsOnARealCluster
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/cluster ${PROJECT_BINARY_DIR}
                   python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_cluster.py --verbose)
  set_tests_properties(Slurm.JobsAreHeldToTheirShardsOnARealCluster PROPERTIES TIMEOUT 600 LABELS cluster
                       SKIP_RETURN_CODE 77 ENVIRONMENT CMAKE_COMMAND=${CMAKE_COMMAND})
endif()
