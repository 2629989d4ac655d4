#pragma once

#include <string>

#include "engine/text/tokenizer.h"

namespace llmbench::engine {

// `name` is a built-in or random: model, a folder, a tokenizer.json, or a Hugging Face name, of
// which only that file is fetched. Throws std::runtime_error that names the tokenizer and the
// cause.
Tokenizer load_tokenizer(const std::string& name);

}  // namespace llmbench::engine
