find_package(benchmark REQUIRED)

add_executable(tracer_benchmark tracer_benchmark.cpp)
target_link_libraries(tracer_benchmark
  PRIVATE benchmark::benchmark harness null_nccl nvtx_standalone test_support)
target_compile_options(tracer_benchmark PRIVATE -fno-optimize-sibling-calls)
add_dependencies(tracer_benchmark llmbench_tracer)
