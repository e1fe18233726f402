add_library(gb_session STATIC session/channel.cpp session/preload_list.cpp session/session.cpp session/subscription.cpp
                              session/system_daemon.cpp session/transfer.cpp)
target_include_directories(gb_session SYSTEM PUBLIC ${PROTOZERO_INCLUDE_DIR})
target_link_libraries(gb_session PUBLIC gb_wire)

# The library
add_library(gpubudget SHARED lib/attach.cpp lib/boundary.cpp lib/buffer.cpp lib/claim.cpp lib/client.cpp
                             lib/quantities.cpp lib/subscription.cpp lib/usage.cpp)
target_include_directories(gpubudget PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                            $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_include_directories(gpubudget SYSTEM PRIVATE ${OpenCL_INCLUDE_DIRS})
target_link_libraries(gpubudget PRIVATE gb_session gb_copy gb_nvidia)
target_link_options(gpubudget PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/lib/exports.map)
set_target_properties(gpubudget PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

add_subdirectory(python)
if(GPUBUDGET_WHEEL)
  return()
endif()

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/gpubudget)
write_basic_package_version_file(gpubudgetConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}
           OUTPUT_VARIABLE lib_to_include)
configure_file(lib/gpubudget.pc.in gpubudget.pc @ONLY)
install(TARGETS gpubudget EXPORT gpubudget)
install(EXPORT gpubudget NAMESPACE gpubudget:: FILE gpubudgetConfig.cmake DESTINATION ${package_dir})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/gpubudgetConfigVersion.cmake DESTINATION ${package_dir})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/gpubudget.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(DIRECTORY include/ TYPE INCLUDE)

add_subdirectory(hooks)
add_subdirectory(java)

# Starting a job
add_library(gb_launch STATIC launch/detachment.cpp launch/environment.cpp launch/job.cpp launch/keeper.cpp
                             launch/private_daemon.cpp launch/profiler.cpp launch/stopper.cpp)
target_link_libraries(gb_launch PUBLIC gb_session gb_nvidia)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR}
           OUTPUT_VARIABLE bin_to_lib)
target_compile_definitions(gb_launch PRIVATE GPUBUDGET_BIN_TO_LIB="${bin_to_lib}")

# The command line
add_library(gb_layout STATIC cli/render/table.cpp cli/top/devices.cpp cli/top/line.cpp cli/top/list.cpp
                             cli/top/lists.cpp cli/top/view.cpp)
target_link_libraries(gb_layout PUBLIC gb_schema PRIVATE fmt::fmt-header-only)

add_executable(gpubudget-cli
  cli/main.cpp cli/render/history_rows.cpp cli/render/output_file.cpp cli/render/report.cpp
  cli/commands/buffers.cpp cli/commands/cgroup_jobs.cpp cli/commands/devices.cpp cli/commands/doctor.cpp
  cli/commands/env.cpp cli/commands/history.cpp cli/commands/kernel_info.cpp cli/commands/reports.cpp cli/commands/run.cpp
  cli/commands/steering.cpp cli/commands/top.cpp
  cli/commands/govern.cpp cli/govern/coverage.cpp cli/govern/library_checks.cpp cli/govern/opencl_loader.cpp
  cli/govern/system_files.cpp)
set_target_properties(gpubudget-cli PROPERTIES OUTPUT_NAME gpubudget UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(gpubudget-cli PRIVATE gb_cgroups gb_launch gb_layout gb_opencl CLI11::CLI11 fmt::fmt-header-only
                                            nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
# The macros of ncurses must not reach the other sources. It is linked statically where it can be, since every
# command would pay for loading it.
set_source_files_properties(cli/commands/top.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
pkg_check_modules(ncurses REQUIRED ncursesw)
target_include_directories(gpubudget-cli SYSTEM PRIVATE ${ncurses_INCLUDE_DIRS})
foreach(name ${ncurses_STATIC_LIBRARIES})
  find_library(ncurses_${name}_FILE NAMES lib${name}.a ${name} HINTS ${ncurses_LIBRARY_DIRS} REQUIRED)
  target_link_libraries(gpubudget-cli PRIVATE ${ncurses_${name}_FILE})
endforeach()
if(Protobuf_USE_STATIC_LIBS AND NOT GPUBUDGET_SANITIZE)
  # Most of what `run` adds to a command is the dynamic linker's time.
  target_link_options(gpubudget-cli PRIVATE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)
endif()
target_link_options(gpubudget-cli PRIVATE LINKER:--export-dynamic-symbol=gpubudget_is_own_program)
install(TARGETS gpubudget-cli)

add_subdirectory(cli/profile)

if(GPUBUDGET_KUBERNETES)
  add_subdirectory(kubernetes)
endif()
if(GPUBUDGET_SLURM)
  add_subdirectory(slurm)
endif()
