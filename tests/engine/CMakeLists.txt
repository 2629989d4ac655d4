add_library(thread_ranks STATIC thread_ranks.cpp)
target_link_libraries(thread_ranks PUBLIC engine_runtime test_support)

llmbench_test(cpu_test SOURCES kernels_test.cpp sampler_test.cpp threads_test.cpp LIBRARIES engine_device)

llmbench_test(engine_test
  SOURCES engine_test.cpp model_test.cpp scheduler_test.cpp LIBRARIES thread_ranks)

llmbench_test(server_test
  SOURCES faults_test.cpp launcher_test.cpp server.cpp server_test.cpp
  LIBRARIES nlohmann_json::nlohmann_json)
add_dependencies(server_test llmbench)

# Driven by tests/interop/test_model.py.
add_executable(print_logits print_logits.cpp)
target_link_libraries(print_logits PRIVATE thread_ranks)
