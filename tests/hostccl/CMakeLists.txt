llmbench_test(hostccl_test SOURCES hostccl_test.cpp LIBRARIES hostccl)
