target_sources(harness PRIVATE
  call.cpp client.cpp connection.cpp tensors.cpp triton.cpp triton_reply.cpp)
if(PROTOZERO_INCLUDE_DIR)
  target_sources(harness PRIVATE messages.cpp)
  target_include_directories(harness SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
else()
  target_sources(harness PRIVATE no_messages.cpp)
endif()
