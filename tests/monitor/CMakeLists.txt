llmbench_test(monitor_test SOURCES monitor_test.cpp LIBRARIES harness)
