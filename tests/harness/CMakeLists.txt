llmbench_test(harness_test SOURCES load_test.cpp LIBRARIES harness)
