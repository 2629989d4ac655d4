add_library(engine_text STATIC
  added_tokens.cpp
  bpe.cpp
  byte_alphabet.cpp
  chat_format.cpp
  common_words.cpp
  detokenizer.cpp
  jinja/expression_parser.cpp
  jinja/filters.cpp
  jinja/functions.cpp
  jinja/interpreter.cpp
  jinja/lexer.cpp
  jinja/limits.cpp
  jinja/methods.cpp
  jinja/operators.cpp
  jinja/parser.cpp
  jinja/predicates.cpp
  jinja/strings.cpp
  jinja/to_json.cpp
  jinja/value.cpp
  oniguruma.cpp
  splitter.cpp
  token_lists.cpp
  tokenizer.cpp
  tokenizer_config.cpp
  tokenizer_spec.cpp
  unicode.cpp)
target_link_libraries(engine_text PRIVATE
  Boost::headers fmt::fmt nlohmann_json::nlohmann_json PkgConfig::pcre2 PkgConfig::utf8proc)

# Apart, because it alone needs the hub's client.
add_library(engine_named_tokenizer STATIC named_tokenizer.cpp)
target_link_libraries(engine_named_tokenizer PUBLIC engine_text PRIVATE engine_checkpoint fmt::fmt)
