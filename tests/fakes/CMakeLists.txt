# Drivers that CI lacks.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/fakes)

add_library(fake-opencl MODULE opencl.cpp)
target_include_directories(fake-opencl SYSTEM PRIVATE ${OpenCL_INCLUDE_DIRS})
target_link_options(fake-opencl PRIVATE LINKER:-Bsymbolic)

add_library(nvidia-ml SHARED nvml.cpp)
set_target_properties(nvidia-ml PROPERTIES SOVERSION 1)

set_target_properties(fake-opencl nvidia-ml PROPERTIES GUEST ON)
