find_package(benchmark REQUIRED)

add_executable(tracer_benchmark tracer_benchmark.cpp)
target_link_libraries(tracer_benchmark
  PRIVATE benchmark::benchmark harness null_nccl nvtx_standalone test_support)
target_compile_options(tracer_benchmark PRIVATE -fno-optimize-sibling-calls)
add_dependencies(tracer_benchmark llmbench_tracer)

add_executable(tracing_cost tracing_cost.cpp)
target_link_libraries(tracing_cost PRIVATE engine_runtime harness test_support)
set(range_constructor _ZN8llmbench6engine9NvtxRangeC1EPKc)
set(range_destructor _ZN8llmbench6engine9NvtxRangeD1Ev)
target_compile_definitions(tracing_cost PRIVATE
  RANGE_CONSTRUCTOR="${range_constructor}" RANGE_DESTRUCTOR="${range_destructor}")
target_link_options(tracing_cost PRIVATE
  LINKER:--wrap=${range_constructor} LINKER:--wrap=${range_destructor})
add_dependencies(tracing_cost llmbench_tracer)

add_executable(load_server load_server.cpp)
target_link_libraries(load_server PRIVATE fmt::fmt)

add_executable(postmortem_traces postmortem_traces.cpp)
target_link_libraries(postmortem_traces PRIVATE CLI11::CLI11 synthetic_job)

add_executable(engine_bandwidth engine_bandwidth.cpp)
target_link_libraries(engine_bandwidth PRIVATE Threads::Threads)
