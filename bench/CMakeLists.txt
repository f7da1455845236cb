find_package(benchmark REQUIRED)

add_executable(call_overhead EXCLUDE_FROM_ALL call_overhead.cpp)
target_link_libraries(call_overhead PRIVATE plait::plait benchmark::benchmark_main)
