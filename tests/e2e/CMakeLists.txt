add_suite(e2e-tests
  SOURCES attach_test.cpp buffers_test.cpp daemon_test.cpp first_steps_test.cpp hooks_test.cpp library_test.cpp
          protocol_test.cpp real_gpu_test.cpp run_test.cpp sharing_test.cpp spill_test.cpp tools_test.cpp
          unmanaged_test.cpp
  LIBRARIES gpubudget gb_session nlohmann_json::nlohmann_json)

# Under the sanitizers the library cannot be linked to an ordinary program.
if(NOT GPUBUDGET_SANITIZE)
  add_test(NAME AnInstalledTreeServesOutsidePrograms COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/installed/test.sh ${PROJECT_BINARY_DIR})
endif()
