add_library(engine_server STATIC
  api.cpp console.cpp http_server.cpp openai_request.cpp openai_response.cpp prometheus.cpp
  serve.cpp shared_stdin.cpp)
target_link_libraries(engine_server
  PUBLIC engine_runtime
  PRIVATE Boost::headers nlohmann_json::nlohmann_json spdlog::spdlog Threads::Threads)
