cmake_minimum_required(VERSION 3.25)
project(gpubudget VERSION 0.2.0 LANGUAGES C CXX
        DESCRIPTION "GPU memory budget tracker and allocator")

option(GPUBUDGET_TESTS "Build the tests and benchmarks" ON)
option(GPUBUDGET_WHEEL "Build only the library, as the Python package carries it. pip sets this" OFF)
option(GPUBUDGET_KUBERNETES "Build the driver for Kubernetes, which needs gRPC and libcurl" OFF)
option(GPUBUDGET_SLURM "Build the plugin for Slurm, which needs Slurm's headers" OFF)
option(GPUBUDGET_WERROR "Treat warnings as errors" OFF)
option(CMAKE_UNITY_BUILD "Compile sources in batches: a cold build takes half the time" ON)
set(GPUBUDGET_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 14)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The build tree has the shape of an installed one, so programs find each other the same way in both.
include(GNUInstallDirs)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_BINDIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR})
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/generated)
add_compile_definitions(GPUBUDGET_VERSION="${PROJECT_VERSION}" CL_TARGET_OPENCL_VERSION=300)
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Wno-missing-field-initializers
                    -ffunction-sections -fdata-sections $<$<BOOL:${GPUBUDGET_WERROR}>:-Werror>)
add_link_options(LINKER:--gc-sections,--as-needed)

# A target with the GUEST property lives among programs that carry no sanitizer runtime.
if(GPUBUDGET_SANITIZE)
  set(hosted "$<NOT:$<BOOL:$<TARGET_PROPERTY:GUEST>>>")
  add_compile_options("$<${hosted}:-fsanitize=${GPUBUDGET_SANITIZE};-fno-sanitize-recover=all>"
                      -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS)
  add_link_options("$<${hosted}:-fsanitize=${GPUBUDGET_SANITIZE}>")
endif()

find_package(Threads REQUIRED)
find_package(Boost 1.81 REQUIRED CONFIG)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
if(GPUBUDGET_WHEEL)
  # The library links to nothing of these: it needs only their headers.
  find_path(OpenCL_INCLUDE_DIRS CL/cl_icd.h REQUIRED)
  link_libraries(Boost::headers)
  add_subdirectory(proto)
  add_subdirectory(kernels)
  add_subdirectory(client)
  return()
endif()

# From release 22 protobuf needs Abseil, and only its own package says which parts. Debian's has no such package.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  set(Protobuf_USE_STATIC_LIBS ON CACHE BOOL "Link protobuf statically: loading it takes a millisecond of every run")
  find_package(Protobuf MODULE REQUIRED)
endif()
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(tomlplusplus REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PkgConfig REQUIRED)
# Not find_package(OpenCL), which prefers a CUDA toolkit's older headers to the system's.
pkg_check_modules(OpenCL REQUIRED IMPORTED_TARGET OpenCL)
# The old entry points are the ones that every driver has, and that many programs call.
target_compile_definitions(PkgConfig::OpenCL INTERFACE CL_USE_DEPRECATED_OPENCL_1_1_APIS
                                                       CL_USE_DEPRECATED_OPENCL_1_2_APIS)
pkg_check_modules(Systemd REQUIRED IMPORTED_TARGET libsystemd)

add_subdirectory(proto)
add_subdirectory(kernels)
add_subdirectory(daemon)
add_subdirectory(client)
add_subdirectory(deploy)
if(GPUBUDGET_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
