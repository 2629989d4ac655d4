#pragma once

#include <span>
#include <string_view>

namespace llmbench::engine {

// 256 distinct lower-case English words. With a leading space, each is one token for SmolLM2, GPT-2
// and builtin:tiny, so a prompt of a known length can be made without a tokenizer.
std::span<const std::string_view> common_words();

}  // namespace llmbench::engine
