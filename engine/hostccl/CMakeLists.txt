add_library(hostccl SHARED
  api.cpp communicator.cpp group.cpp profiler.cpp reduce.cpp rendezvous.cpp segment.cpp stream.cpp
  transfer.cpp)
set_target_properties(hostccl PROPERTIES CXX_VISIBILITY_PRESET hidden)
# Stream threads run the library's code for as long as the process lives, so it is never unloaded.
target_link_options(hostccl PRIVATE
  LINKER:-z,nodelete LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_libraries(hostccl PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties(reduce.cpp PROPERTIES COMPILE_OPTIONS -O3)
install(TARGETS hostccl LIBRARY DESTINATION lib/llmbench)
