# The DRA driver and its OCI hook. docs/kubernetes.md explains them. Both go beside the hooks, which the driver
# copies from its own folder to the node.
set(program_dir ${CMAKE_INSTALL_LIBDIR}/gpubudget)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${program_dir})

find_package(CURL REQUIRED)
# gRPC's library is linked to the shared protobuf, and a program cannot have the static one as well.
pkg_check_modules(Grpc REQUIRED IMPORTED_TARGET grpc++ protobuf)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)

foreach(schema dra registration)
  set(stem ${PROJECT_BINARY_DIR}/generated/client/kubernetes/${schema})
  add_custom_command(OUTPUT ${stem}.pb.cc ${stem}.pb.h ${stem}.grpc.pb.cc ${stem}.grpc.pb.h
    COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN}
            --cpp_out ${PROJECT_BINARY_DIR}/generated --grpc_out ${PROJECT_BINARY_DIR}/generated
            ${CMAKE_CURRENT_SOURCE_DIR}/${schema}.proto
    DEPENDS ${schema}.proto VERBATIM)
  list(APPEND generated ${stem}.pb.cc ${stem}.grpc.pb.cc)
endforeach()
set_source_files_properties(${generated} PROPERTIES COMPILE_OPTIONS "-w;-O0")

# What needs neither a cluster nor a daemon.
add_library(gb_kubernetes STATIC claim.cpp quantity.cpp resource_slice.cpp)
target_link_libraries(gb_kubernetes PUBLIC gb_model nlohmann_json::nlohmann_json)
add_library(gb_image_check STATIC image_check.cpp)
target_link_libraries(gb_image_check PUBLIC gb_system)
target_compile_definitions(gb_image_check PRIVATE GPUBUDGET_MULTIARCH="${CMAKE_SYSTEM_PROCESSOR}-linux-gnu")

add_executable(gpubudget-dra-driver api_client.cpp claim_jobs.cpp driver_main.cpp kubelet_plugin.cpp node_files.cpp
                                    slice_publisher.cpp ${generated})
target_link_libraries(gpubudget-dra-driver PRIVATE gb_kubernetes gb_session CURL::libcurl PkgConfig::Grpc)

add_executable(gpubudget-oci-hook oci_hook_main.cpp)
target_link_libraries(gpubudget-oci-hook PRIVATE gb_cgroups gb_image_check gb_session nlohmann_json::nlohmann_json)
if(NOT GPUBUDGET_SANITIZE)
  target_link_options(gpubudget-oci-hook PRIVATE -static-pie)
endif()
add_dependencies(gpubudget-dra-driver gpubudget-hooks gpubudget-oci-hook)

install(TARGETS gpubudget-dra-driver gpubudget-oci-hook RUNTIME DESTINATION ${program_dir} COMPONENT kubernetes)
set(deploy ${PROJECT_SOURCE_DIR}/deploy/kubernetes)
set(data_dir ${CMAKE_INSTALL_DATADIR}/gpubudget/kubernetes)
install(FILES ${deploy}/example.yaml ${deploy}/gpubudget.yaml DESTINATION ${data_dir} COMPONENT kubernetes)
install(PROGRAMS ${deploy}/build-image DESTINATION ${data_dir} COMPONENT kubernetes)
