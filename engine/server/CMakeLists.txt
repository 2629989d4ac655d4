add_library(engine_server STATIC
  api.cpp console.cpp http_server.cpp openai_request.cpp openai_response.cpp prometheus.cpp
  serve.cpp shared_stdin.cpp)
target_link_libraries(engine_server
  PUBLIC engine_runtime
  PRIVATE Boost::headers nlohmann_json::nlohmann_json spdlog::spdlog Threads::Threads)
# Beast 1.81 asserts wrongly, and so aborts, if an empty chunked body comes a byte at a time.
set_property(SOURCE http_server.cpp PROPERTY COMPILE_DEFINITIONS BOOST_DISABLE_ASSERTS)
