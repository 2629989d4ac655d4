#pragma once

#include <string>

namespace llmbench::engine {

// Where Checkpoint::open can find `model`. A built-in name or an existing folder is returned as it
// is. A Hugging Face name, OWNER/NAME, gives its snapshot in the cache that huggingface_hub uses;
// the network is used only to fetch what that lacks. Several processes may call this at once.
// After "random:", the name may also be a config's file, and no weights are fetched.
// Throws std::runtime_error.
std::string locate_model(const std::string& model);

// The path of the tokenizer.json that a file's, a folder's or a Hugging Face name stands for. No
// other file is fetched. Throws std::runtime_error, whose message leaves `name` to the caller.
std::string locate_tokenizer(const std::string& name);

}  // namespace llmbench::engine
