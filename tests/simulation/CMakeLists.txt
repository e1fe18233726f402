# The two halves share names, such as World, and so are compiled apart.
add_library(simulation_of_ledger OBJECT
  ledger/episode.cpp ledger/model.cpp ledger/referee.cpp ledger/subject.cpp ledger/world.cpp)
target_link_libraries(simulation_of_ledger PRIVATE gb_ledger)
add_executable(gpubudget-simulate main.cpp core/checks.cpp core/clients.cpp core/cluster.cpp core/episode.cpp
                                  core/parking.cpp core/steering.cpp core/world.cpp)
target_link_libraries(gpubudget-simulate PRIVATE simulation_of_ledger gb_core)
if(GPUBUDGET_SANITIZE)
  set(steps 20000)  # each is far slower there
endif()
foreach(subject core ledger)
  add_test(NAME Simulation.${subject} COMMAND gpubudget-simulate ${subject} ${steps})
  set_tests_properties(Simulation.${subject} PROPERTIES TIMEOUT 300 LABELS simulation)
endforeach()
if(NOT GPUBUDGET_SANITIZE)  # ASan does not reuse freed memory soon enough to shuffle the addresses
  add_test(NAME Simulation.ASeedRepeatsItsEpisode COMMAND gpubudget-simulate core 400000 twice)
  set_tests_properties(Simulation.ASeedRepeatsItsEpisode PROPERTIES ENVIRONMENT GPUBUDGET_SEED=1000 TIMEOUT 300
                                                                    LABELS simulation)
endif()

# Episodes that take millions of steps to meet. A change to what an episode draws makes them ordinary ones.
function(add_episode subject seed name)
  add_test(NAME Simulation.${name} COMMAND gpubudget-simulate ${subject} 1)
  set_tests_properties(Simulation.${name} PROPERTIES ENVIRONMENT GPUBUDGET_SEED=${seed} TIMEOUT 60
                                                     LABELS simulation)
endfunction()
add_episode(core 10041154 AParkedProcessThatTurnsUpLateAfterACutJournalWaitsForRoom)
add_episode(ledger 10071454 SpendingCreditCanPutAnotherWaiterFirst)
add_episode(core 20114580 AWaiterDoesNotWaitForEverForAJobWithNoRoomToWake)
add_episode(core 32503816 AJobThatACutJournalLeftHalfAwakeIsSeenInADeadlock)
add_episode(core 33007954 AJobThatHalfWokeByItselfIsSeenInADeadlock)
add_episode(ledger 20523084 AWaiterKeepsItsPlaceAtALimitThatItNoLongerNeeds)
add_episode(core 34700164 AReservationThatACutJournalKeptDoesNotBlockItsJobsReturn)
add_episode(core 52304263 AJobParkedInADeadlockReturnsWithRoomOnTheDeviceWhereItsRequestFits)
add_episode(core 62901033 AReservationOfOneProcessDoesNotBlockItsJobsReturn)
add_episode(core 91106626 AMemberThatAFullDiskLeftUnrecordedReturnsJustAfterItsJobHasEnded)
add_episode(core 104106518 AJobAsksAgainToWakeWhenAReloadEndsTheGuaranteesThatCutItsRequest)
add_episode(core 114502148 AGuaranteeIsHonouredInThePassThatWakesAJobOverALoweredBudget)
