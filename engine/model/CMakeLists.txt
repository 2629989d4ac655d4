add_subdirectory(checkpoint)

add_library(engine_model STATIC
  communicator.cpp decoder.cpp host_memory.cpp sharding.cpp weights.cpp)
target_link_libraries(engine_model PUBLIC engine_checkpoint engine_device PRIVATE fmt::fmt)
