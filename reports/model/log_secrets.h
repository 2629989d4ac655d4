// Keeps keys and passwords out of the lines that a report repeats from other programs' logs.
#pragma once

#include <string>
#include <string_view>

namespace llmbench::reports {

// As OpenAI's, Hugging Face's and a few others' keys do.
bool looks_like_a_key(std::string_view word);

// `rest` follows "://". Empty if there is none.
std::string_view password_of_url(std::string_view rest);

// With "***" for what follows a secret's name, as in `--api-key X`, `HF_TOKEN=X` or
// `"password": "X"`; for a URL's password; and for well-known shapes of key. A log is mostly prose,
// so a plain "key" or "token" is no secret's name here, as it is in a scenario.
std::string without_secrets(std::string_view line);

}  // namespace llmbench::reports
