target_sources(harness PRIVATE
  connection_pool.cpp dialer.cpp http_client.cpp queued_channel.cpp reply_parser.cpp
  tcp_channel.cpp tls_channel.cpp)
# Beast 1.81 asserts wrongly, and so aborts, if an empty chunked body comes a byte at a time.
set_property(SOURCE reply_parser.cpp TARGET_DIRECTORY harness
             PROPERTY COMPILE_DEFINITIONS BOOST_DISABLE_ASSERTS)
