find_package(GTest REQUIRED)
include(GoogleTest)

add_library(test_support STATIC support/files.cpp support/process.cpp support/socket.cpp)
target_link_libraries(test_support PUBLIC GTest::gtest GTest::gmock fmt::fmt)
target_compile_definitions(test_support PUBLIC
  LLMBENCH_SOURCE_DIR="${PROJECT_SOURCE_DIR}" LLMBENCH_BUILD_DIR="${PROJECT_BINARY_DIR}")

# llmbench_test(NAME SOURCES ... LIBRARIES ...): one GoogleTest program, each case a CTest test.
function(llmbench_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE test_support GTest::gtest_main ${arg_LIBRARIES})
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)
endfunction()

add_subdirectory(benchmarks)
add_subdirectory(checkpoint)
add_subdirectory(doctor)
add_subdirectory(end_to_end)
add_subdirectory(engine)
add_subdirectory(harness)
add_subdirectory(hostccl)
add_subdirectory(monitor)
add_subdirectory(probe)
add_subdirectory(reports)
add_subdirectory(scenario)
add_subdirectory(text)
add_subdirectory(tracer)
