add_suite(compatibility-tests SOURCES compatibility_test.cpp interop_test.cpp schema_test.cpp
          LIBRARIES gb_reports gb_session gpubudget)
target_compile_definitions(compatibility-tests PRIVATE GPUBUDGET_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}")

if(CMAKE_SIZEOF_VOID_P EQUAL 8)
  add_library(compatibility-abi OBJECT 0.1/abi.c 0.2/abi.c)
  target_link_libraries(compatibility-abi PRIVATE gpubudget)
  set_target_properties(compatibility-abi PROPERTIES UNITY_BUILD OFF)
endif()
