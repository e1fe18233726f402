add_executable(test-holder holder.cpp)
target_link_libraries(test-holder PRIVATE gpubudget)

# One unmodified OpenCL program: linked to the loader, and as a plugin of a program that is not.
add_library(test-guest-plugin SHARED guest.cpp)
target_link_libraries(test-guest-plugin PRIVATE PkgConfig::OpenCL Threads::Threads ${CMAKE_DL_LIBS})
add_executable(test-guest guest_main.cpp)
target_link_libraries(test-guest PRIVATE test-guest-plugin)
add_executable(test-plugin-host plugin_host.cpp)
add_library(test-interposer MODULE interposer.cpp)
set_target_properties(test-guest-plugin test-guest test-plugin-host test-interposer PROPERTIES GUEST ON)
