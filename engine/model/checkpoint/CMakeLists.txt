add_library(engine_checkpoint STATIC
  builtin.cpp
  checkpoint.cpp
  config.cpp
  download_progress.cpp
  families.cpp
  generated_tokenizer.cpp
  hub.cpp
  hub_cache.cpp
  hub_client.cpp
  hub_settings.cpp
  layout.cpp
  model_files.cpp
  positions.cpp
  random_weights.cpp
  safetensors.cpp
  settings.cpp
  stored_model.cpp
  stored_tensor.cpp
  tokenizer_files.cpp)
target_link_libraries(engine_checkpoint
  PUBLIC engine_text
  PRIVATE CURL::libcurl fmt::fmt nlohmann_json::nlohmann_json)
# At -O2, GCC would widen weights one at a time.
set_source_files_properties(stored_tensor.cpp PROPERTIES
  COMPILE_OPTIONS "-ftree-vectorize;-fno-trapping-math")
