add_executable(gpubudget-simulate episode.cpp main.cpp model.cpp referee.cpp subject.cpp world.cpp)
target_link_libraries(gpubudget-simulate PRIVATE gb_journal gb_ledger)
if(GPUBUDGET_SANITIZE)
  set(steps 10000)  # each is far slower there
endif()
add_test(NAME Simulation COMMAND gpubudget-simulate ${steps})
set_tests_properties(Simulation PROPERTIES TIMEOUT 300 LABELS simulation)
