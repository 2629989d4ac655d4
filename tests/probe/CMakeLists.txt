# The program that is looked at, with and without frame pointers.
add_executable(waiter waiter.cpp)
add_executable(waiter_unoptimized waiter.cpp)
target_compile_options(waiter PRIVATE -fno-optimize-sibling-calls)
target_compile_options(waiter_unoptimized PRIVATE -O0)
target_link_options(waiter_unoptimized PRIVATE -no-pie)
foreach(program waiter waiter_unoptimized)
  target_link_libraries(${program} PRIVATE Threads::Threads)
  set_target_properties(${program} PROPERTIES LLMBENCH_UNSANITIZED ON)
endforeach()

add_executable(print_snapshot print_snapshot.cpp)
target_link_libraries(print_snapshot PRIVATE harness)

llmbench_test(probe_test SOURCES probe_test.cpp ras_test.cpp LIBRARIES harness)
add_dependencies(probe_test waiter waiter_unoptimized)
