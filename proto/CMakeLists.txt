add_library(gb_model STATIC
  model/device.cpp model/error.cpp model/quantity.cpp model/refusal.cpp model/text.cpp)

add_library(gb_copy STATIC system/copy.cpp)
target_link_libraries(gb_copy PUBLIC Threads::Threads)

add_library(gb_system STATIC system/handles.cpp system/host_memory.cpp system/names.cpp)
target_link_libraries(gb_system PUBLIC gb_model)
# An object of its own, so that a statically linked program can leave out the user database.
set_source_files_properties(system/names.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Not part of gb_system, which the hooks contain: glibc 2.28 has no stat().
add_library(gb_cgroups STATIC system/cgroups.cpp)
target_link_libraries(gb_cgroups PUBLIC gb_system)

add_library(gb_wire STATIC wire/address.cpp wire/frame.cpp)
target_link_libraries(gb_wire PUBLIC gb_system)

if(GPUBUDGET_WHEEL)
  return()
endif()

# Sets `source` to the C++ file that protoc makes of a schema.
function(compile_schema schema source)
  file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${schema})
  string(REGEX REPLACE "proto$" "pb" generated ${PROJECT_BINARY_DIR}/generated/${name})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated)
  add_custom_command(OUTPUT ${generated}.cc ${generated}.h
    COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out ${PROJECT_BINARY_DIR}/generated
            ${CMAKE_CURRENT_SOURCE_DIR}/${schema}
    DEPENDS ${schema} VERBATIM)
  set_source_files_properties(${generated}.cc PROPERTIES COMPILE_OPTIONS -w)
  set(${source} ${generated}.cc PARENT_SCOPE)
endfunction()

compile_schema(wire/gpubudget.proto wire_schema)
add_library(gb_schema STATIC ${wire_schema} wire/encode.cpp)
target_link_libraries(gb_schema PUBLIC gb_wire protobuf::libprotobuf)

install(FILES wire/gpubudget.proto DESTINATION ${CMAKE_INSTALL_DATADIR}/gpubudget)
