if(NOT GPUBUDGET_KUBERNETES)
  return()
endif()

add_suite(kubernetes-tests SOURCES claim_test.cpp image_check_test.cpp LIBRARIES gb_image_check gb_kubernetes)

# A sanitized OCI hook is not static, and a sanitized driver would outgrow its pod's memory.
if(NOT GPUBUDGET_SANITIZE)
  set(name Kubernetes.PodsAreHeldToTheirClaimsOnARealCluster)
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/cluster_test.py
                                ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_BINDIR} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  set_tests_properties(${name} PROPERTIES TIMEOUT 1200 LABELS cluster SKIP_RETURN_CODE 77 COST 1000)
endif()
