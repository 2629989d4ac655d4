#pragma once

#include <vector>

#include "engine/model/checkpoint/model_files.h"
#include "engine/text/tokenizer.h"

namespace llmbench::engine {

// For a model that has tokenizer.model and no tokenizer.json.
constexpr const char* sentencepiece_refusal =
    "tokenizer.model is in SentencePiece's own format, which is not read. To make a "
    "tokenizer.json, install transformers, sentencepiece and protobuf, and run in the model's "
    "folder: python -c "
    "\"from transformers import AutoTokenizer as T; T.from_pretrained('.').save_pretrained('.')\"";

// Reads tokenizer.json, with tokenizer_config.json and special_tokens_map.json if they are there.
// Throws std::runtime_error that names the file.
Tokenizer read_tokenizer(const ModelFiles& files);

// The tokens that end a reply: those of the model's configuration and, as in vLLM, the tokenizer's
// own, which in a chat model is often the only one that ends a turn.
std::vector<TokenId> end_tokens(std::vector<TokenId> configured, const Tokenizer& tokenizer);

}  // namespace llmbench::engine
