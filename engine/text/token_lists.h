#pragma once

#include <string_view>

#include "engine/text/tokenizer_json.h"
#include "engine/text/tokenizer_spec.h"

namespace llmbench::engine {

// Parses a tokenizer.json. The vocabulary, merges and added tokens, which are nearly all of it, go
// straight into `spec` and never become a tree. Returns the rest.
nlohmann::json read_token_lists(std::string_view json, TokenizerSpec& spec);

}  // namespace llmbench::engine
