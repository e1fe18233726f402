compile_schema(inputs.proto inputs_schema)
add_library(fuzz_inputs STATIC ${inputs_schema})
target_link_libraries(fuzz_inputs PUBLIC gb_journal)

# One program for all targets, so that the daemon's headers are compiled, and the daemon linked, once.
add_executable(gpubudget-fuzz
  credit.cpp daemon.cpp driver.cpp journal.cpp quantities.cpp replies.cpp requests.cpp targets.cpp)
target_link_libraries(gpubudget-fuzz PRIVATE fuzz_inputs gb_api gb_session)

# Compiled in every build, and linked only where there is a libFuzzer to call it.
add_library(fuzz_engine OBJECT libfuzzer.cpp mutator.cpp)
target_link_libraries(fuzz_engine PRIVATE protobuf::libprotobuf)

if(GPUBUDGET_SANITIZE MATCHES fuzzer)
  target_link_libraries(gpubudget-fuzz PRIVATE fuzz_engine -fsanitize=fuzzer)
else()
  target_sources(gpubudget-fuzz PRIVATE replay.cpp)
  foreach(target credit journal quantities replies requests)
    add_test(NAME Fuzz.${target} COMMAND gpubudget-fuzz ${target} ${CMAKE_CURRENT_SOURCE_DIR}/seeds/${target})
    set_tests_properties(Fuzz.${target} PROPERTIES TIMEOUT 60 LABELS fuzz)
  endforeach()
endif()
