llmbench_test(monitor_test SOURCES leaks_test.cpp monitor_test.cpp LIBRARIES harness)
