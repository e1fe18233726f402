add_executable(gpubudget-bench buffers.cpp hooks.cpp ledger.cpp main.cpp requests.cpp)
target_link_libraries(gpubudget-bench PRIVATE test_child gb_ledger gb_opencl gpubudget fmt::fmt)
