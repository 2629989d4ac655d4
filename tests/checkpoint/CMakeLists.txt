llmbench_test(checkpoint_test
  SOURCES checkpoint_test.cpp hub_test.cpp mock_hub.cpp
  LIBRARIES engine_checkpoint Threads::Threads)
