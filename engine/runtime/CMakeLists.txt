add_library(engine_runtime STATIC
  all_reduce_trial.cpp block_pool.cpp engine.cpp limits.cpp runner.cpp scheduler.cpp step_plan.cpp
  workers.cpp
  faults/fault.cpp faults/faulty_communicator.cpp faults/local_sampling.cpp faults/step_hooks.cpp
  launch/launched_job.cpp launch/launcher.cpp launch/mpi_mailbox.cpp launch/socket_mailbox.cpp)
target_link_libraries(engine_runtime
  PUBLIC engine_model engine_text PRIVATE Boost::headers spdlog::spdlog)
# Reports show the engine's call stacks, and a sibling call would drop a frame from them.
set_source_files_properties(faults/faulty_communicator.cpp runner.cpp PROPERTIES
  COMPILE_OPTIONS -fno-optimize-sibling-calls)
