# Drivers that CI lacks, and faults that it cannot have for real.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/fakes)

add_library(fake-opencl MODULE opencl.cpp)
target_include_directories(fake-opencl SYSTEM PRIVATE ${OpenCL_INCLUDE_DIRS})
target_link_options(fake-opencl PRIVATE LINKER:-Bsymbolic)

add_library(nvidia-ml SHARED nvml.cpp)
set_target_properties(nvidia-ml PROPERTIES SOVERSION 1)

add_library(fake-user-database MODULE user_database.cpp)
target_link_libraries(fake-user-database PRIVATE ${CMAKE_DL_LIBS})

set_target_properties(fake-opencl nvidia-ml fake-user-database PROPERTIES GUEST ON)
