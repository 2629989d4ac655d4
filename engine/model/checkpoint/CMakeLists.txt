add_library(engine_checkpoint STATIC
  builtin.cpp
  checkpoint.cpp
  config.cpp
  download_progress.cpp
  hub.cpp
  hub_cache.cpp
  hub_client.cpp
  hub_settings.cpp
  model_files.cpp
  safetensors.cpp
  stored_tensor.cpp)
target_link_libraries(engine_checkpoint
  PUBLIC engine_text
  PRIVATE CURL::libcurl fmt::fmt nlohmann_json::nlohmann_json)
