// Keeps keys and passwords out of the lines that a report repeats from other programs' logs.
#pragma once

#include <string>
#include <string_view>

namespace llmbench::reports {

// With "***" for what follows a secret's name, as in `--api-key X`, `HF_TOKEN=X` or
// `"password": "X"`; for a URL's password; and for well-known shapes of key. A log is mostly prose,
// so a plain "key" or "token" is no secret's name here, as it is in a scenario.
std::string without_secrets(std::string_view line);

}  // namespace llmbench::reports
