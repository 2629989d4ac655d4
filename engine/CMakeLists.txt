add_subdirectory(hostccl)
add_subdirectory(text)
add_subdirectory(model/checkpoint)
