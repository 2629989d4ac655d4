llmbench_test(doctor_test SOURCES doctor_test.cpp LIBRARIES harness engine_runtime)
add_dependencies(doctor_test llmbench broken_hostccl)
target_compile_definitions(doctor_test PRIVATE BROKEN_HOSTCCL="$<TARGET_FILE:broken_hostccl>")

# Whatever it does not define is found in the real one.
add_library(broken_hostccl SHARED broken_hostccl.cpp)
set_target_properties(broken_hostccl PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_options(broken_hostccl PRIVATE LINKER:--no-as-needed)
target_link_libraries(broken_hostccl PRIVATE hostccl)
