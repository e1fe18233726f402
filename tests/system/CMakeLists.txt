# What can be checked without booting. `run`, beside this file, boots a machine for the rest.
function(add_script_test name script)
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${PROJECT_BINARY_DIR})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300 LABELS system)
endfunction()

add_script_test(TheUnitsAreValidAndConfinedFromAnyPrefix units_test.sh)
add_script_test(TheDaemonServesASocketThatSystemdPasses activation_test.sh)
add_script_test(TheManualsHaveEveryCommandOptionAndKey manuals_test.sh)
add_script_test(CompletionOffersWhatHelpLists completion_test.sh)
