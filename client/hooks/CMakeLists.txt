# The two libraries that are loaded into programs that know nothing of us: a stub for every process, and the hooks,
# which the stub loads when a GPU library appears. docs/hooks.md explains them. Each folder is a target:
#   binding              finds the function that a program would have got, and knows every API
#   opencl, cuda, nvml   the hooks of one API each; none includes another
#   core                 charging, and the calling convention of a hook; calls no GPU API
#   profile              records stacks for `run --profile`; knows no daemon
#   linker               what the dynamic linker has loaded
#   preload              the stub. The hooks contain it too, so that they can be preloaded alone
# They are object libraries because nothing refers to a hook by name, and the linker would drop it from an archive.
add_library(gpubudget-hooks MODULE)
include_directories(SYSTEM ${PROTOZERO_INCLUDE_DIR} ${OpenCL_INCLUDE_DIRS} ${Boost_INCLUDE_DIRS})
add_compile_definitions($<TARGET_PROPERTY:PkgConfig::OpenCL,INTERFACE_COMPILE_DEFINITIONS>)

function(add_hooks_folder folder)
  list(TRANSFORM ARGN PREPEND ${folder}/)
  add_library(gb_hooks_${folder} OBJECT ${ARGN})
  set_target_properties(gb_hooks_${folder} PROPERTIES GUEST ON UNITY_BUILD OFF)
  target_link_libraries(gpubudget-hooks PRIVATE gb_hooks_${folder})
endfunction()

add_hooks_folder(preload dynamic_linking.cpp exec.cpp job_environment.cpp link_map.cpp sanitizers.cpp thread_state.cpp
                         trampoline.cpp warnings.cpp)
add_hooks_folder(linker loaded_objects.cpp)
add_hooks_folder(profile java_frames.cpp log_writer.cpp python_frames.cpp recorder.cpp stack_walker.cpp)
add_hooks_folder(binding definitions.cpp imports.cpp look_up.cpp resolver.cpp)
add_hooks_folder(opencl devices.cpp entry_points.cpp memory.cpp placement.cpp svm.cpp)
add_hooks_folder(cuda arrays.cpp caching_allocators.cpp captures.cpp charging.cpp contexts.cpp devices.cpp
                      entry_points.cpp graphs.cpp limits.cpp memory.cpp pending_frees.cpp pool_accounting.cpp
                      pools.cpp pressure.cpp virtual_memory.cpp parking/checkpoint.cpp parking/fast_copies.cpp
                      parking/gate.cpp parking/lone_waking.cpp parking/parker.cpp parking/questions.cpp
                      parking/work_watch.cpp)
add_hooks_folder(nvml memory.cpp)
add_hooks_folder(core budget_client.cpp connect.cpp old_glibc.cpp placement.cpp)

add_library(gpubudget-preload MODULE preload/load_hooks.cpp)
target_link_libraries(gpubudget-preload PRIVATE gb_hooks_preload)
# The stub has no C++ runtime, and calls only what musl has too.
foreach(target gpubudget-preload gb_hooks_preload)
  target_compile_options(${target} PRIVATE -fno-builtin -fno-exceptions -U_FORTIFY_SOURCE -U_GLIBCXX_ASSERTIONS
                                           $<$<STREQUAL:${CMAKE_SYSTEM_PROCESSOR},aarch64>:-mno-outline-atomics>)
endforeach()

# Linking to this machine's libc would tie each symbol to its version here, and older machines would refuse the
# library. So both are linked to empty libraries of the same names. A test checks that glibc 2.28 has every symbol.
set(placeholders ${CMAKE_CURRENT_BINARY_DIR}/placeholders)
file(CONFIGURE OUTPUT ${placeholders}/empty.c CONTENT "// Only the name of this library matters.\n")
set(placeholder_names c pthread dl)
set(placeholder_versions 6 0 2)
foreach(name version IN ZIP_LISTS placeholder_names placeholder_versions)
  add_library(gb_placeholder_${name} SHARED ${placeholders}/empty.c)
  target_link_options(gb_placeholder_${name} PRIVATE -nostdlib)
  set_target_properties(gb_placeholder_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version} GUEST ON
                        UNITY_BUILD OFF LIBRARY_OUTPUT_DIRECTORY ${placeholders} EXPORT_COMPILE_COMMANDS OFF)
endforeach()
target_link_options(gpubudget-preload PRIVATE -nostdlib LINKER:-z,noseparate-code)
target_link_libraries(gpubudget-preload PRIVATE -Wl,--no-as-needed gb_placeholder_c)
# It must be the last thing that is linked to the target, which must also contain core/old_glibc.cpp.
function(link_for_old_glibc target)
  target_link_options(${target} PRIVATE -nodefaultlibs LINKER:--exclude-libs,ALL)
  target_link_libraries(${target} PRIVATE -Wl,--no-as-needed gb_placeholder_pthread gb_placeholder_dl gb_placeholder_c
                                          -l:libstdc++.a -lgcc_eh -lgcc -lc_nonshared)
  set_target_properties(${target} PROPERTIES SKIP_BUILD_RPATH ON)
endfunction()

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set(hooks_dir ${CMAKE_INSTALL_LIBDIR}/gpubudget)
foreach(target gpubudget-preload gpubudget-hooks)
  set_target_properties(${target} PROPERTIES GUEST ON UNITY_BUILD OFF LINK_DEPENDS ${exports} SKIP_BUILD_RPATH ON
                                             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${hooks_dir})
  target_link_options(${target} PRIVATE LINKER:-z,nodelete,-Bsymbolic-functions,--version-script=${exports})
endforeach()
if(GPUBUDGET_SANITIZE)
  # The shared parts once more, without the sanitizers.
  foreach(part gb_model gb_system gb_wire gb_session)
    get_target_property(sources ${part} SOURCES)
    get_target_property(directory ${part} SOURCE_DIR)
    list(TRANSFORM sources PREPEND ${directory}/)
    target_sources(gpubudget-hooks PRIVATE ${sources})
  endforeach()
else()
  target_link_libraries(gpubudget-hooks PRIVATE gb_session gb_wire gb_system gb_model)
endif()
link_for_old_glibc(gpubudget-hooks)

# launch/environment.cpp explains the first name. The second is where release 0.1 had the hooks.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${hooks_dir})
file(CREATE_LINK libgpubudget-preload.so ${PROJECT_BINARY_DIR}/${hooks_dir}/before-libasan.so SYMBOLIC)
file(CREATE_LINK gpubudget/libgpubudget-hooks.so ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libgpubudget-hooks.so SYMBOLIC)
add_dependencies(gpubudget-hooks gpubudget-preload)
install(TARGETS gpubudget-preload gpubudget-hooks LIBRARY DESTINATION ${hooks_dir})
install(FILES ${PROJECT_BINARY_DIR}/${hooks_dir}/before-libasan.so DESTINATION ${hooks_dir})
install(FILES ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libgpubudget-hooks.so DESTINATION ${CMAKE_INSTALL_LIBDIR})
