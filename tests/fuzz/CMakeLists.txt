add_library(fuzz_targets STATIC
  bundle.cpp engine_inputs.cpp harness_inputs.cpp in_memory.cpp on_disk.cpp targets.cpp)
target_link_libraries(fuzz_targets PUBLIC reports test_support
  PRIVATE engine_server harness PkgConfig::utf8proc)

llmbench_test(fuzz_replay_test SOURCES replay_test.cpp LIBRARIES fuzz_targets)

# Every build compiles it, and only one with libFuzzer can link it.
add_library(fuzz_entry OBJECT libfuzzer.cpp)
target_link_libraries(fuzz_entry PUBLIC fuzz_targets)
if(LLMBENCH_SANITIZE MATCHES fuzzer)
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzz_entry)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
