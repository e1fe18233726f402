add_executable(stress-player player.cpp)
target_link_libraries(stress-player PRIVATE gpubudget gb_opencl gb_wire)
add_executable(stress-tourist tourist.cpp)
target_link_libraries(stress-tourist PRIVATE gpubudget gb_session)

add_library(stress-saboteur MODULE saboteur.cpp)
target_include_directories(stress-saboteur SYSTEM PRIVATE ${OpenCL_INCLUDE_DIRS})
target_link_libraries(stress-saboteur PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(stress-saboteur PROPERTIES GUEST ON)

add_suite(stress-tests SOURCES chaos_test.cpp faults_test.cpp load_test.cpp LIBRARIES gpubudget gb_session
          ALONE "Chaos.*:Load.*")
add_dependencies(stress-tests stress-player stress-tourist stress-saboteur)
