#include "harness/scenario/secret_text.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <initializer_list>

#include "harness/scenario/placeholders.h"
#include "harness/scenario/secrets.h"
#include "harness/scenario/yaml/scalars.h"
#include "reports/model/log_secrets.h"

namespace llmbench::harness {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr std::string_view name_characters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
constexpr std::string_view variable_characters = name_characters.substr(26, 37);

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

bool is_upper(char letter) {
  return letter >= 'A' && letter <= 'Z';
}

bool is_lower(char letter) {
  return letter >= 'a' && letter <= 'z';
}

// In lower case, from snake_case, kebab-case or camelCase.
std::vector<std::string> words_of(std::string_view name) {
  std::vector<std::string> words;
  char previous = ' ';
  for (const char letter : name) {
    if (is_upper(letter) || is_lower(letter)) {
      if (!is_lower(previous) && !is_upper(previous)) words.emplace_back();
      if (is_lower(previous) && is_upper(letter)) words.emplace_back();
      words.back() += static_cast<char>(std::tolower(letter));
    }
    previous = letter;
  }
  return words;
}

std::string_view skip(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

// `rest` follows a secret's name.
std::string_view value_after(std::string_view rest, bool is_flag) {
  rest = skip(rest, "\\\"'");
  if (rest.starts_with('=')) {
    rest.remove_prefix(1);
  } else if (rest.starts_with(':')) {
    rest = skip(rest.substr(1), " ");
  } else if (is_flag && rest.find_first_of(" \t\n") == 0) {
    rest = skip(rest, " \t\n\\");
    if (rest.starts_with('-')) return {};
  } else {
    return {};
  }
  if (rest.find_first_of("{[") == 0) return {};
  if (rest.starts_with("\\\"")) return rest.substr(2, rest.find("\\\"", 2) - 2);
  if (rest.find_first_of("\"'") == 0) return rest.substr(1, rest.find(rest[0], 1) - 1);
  for (const std::string_view scheme : {"Bearer ", "Basic "}) {
    if (rest.starts_with(scheme)) rest.remove_prefix(scheme.size());
  }
  return rest.substr(0, rest.find_first_of(" \t\n&;|\"'"));
}

// Of $NAME or ${NAME}, or else empty.
std::string variable_in(std::string_view value) {
  if (!value.starts_with('$')) return {};
  const bool braced = value.starts_with("${") && value.ends_with('}');
  const std::string_view name = braced ? value.substr(2, value.size() - 3) : value.substr(1);
  return std::string(skip(name, variable_characters).empty() ? name : "");
}

bool is_a_secrets_name(std::string_view name) {
  const std::vector<std::string> words = words_of(name);
  if (words.empty()) return false;
  const std::string& last = words.back();
  const bool is_switch = is_among(
      words.front(), {"no", "use", "enable", "disable", "skip", "require", "return", "add"});
  if (is_switch || is_among(last, {"file", "path", "dir", "env", "name", "id"})) return false;

  const std::string_view before = words.size() > 1 ? std::string_view(words.end()[-2]) : "";
  if (last == "token") {
    return !is_among(before,
                     {"eos", "bos",     "pad",   "unk",     "sep",     "mask", "stop", "start",
                      "end", "special", "image", "first",   "last",    "next", "max",  "min",
                      "new", "num",     "per",   "batched", "prefill", "total"});
  }
  if (last == "key") return !is_among(before, {"cache", "routing", "sort", "public"});
  if (last == "keys") return before == "api";
  // -hft is llama.cpp's short form of --hf-token.
  return is_among(last,
                  {"auth", "authorization", "credential", "credentials", "hft", "pass", "pat"}) ||
         std::ranges::any_of(words, [](const std::string& word) {
           return is_among(word, {"apikey", "authtoken", "secret", "password", "passwd"});
         });
}

// vLLM and lmdeploy take several keys after one flag. Moves them from `rest` to `masked`.
void mask_further_keys(std::string_view& rest, std::string& masked,
                       std::vector<std::string>& found) {
  for (;;) {
    const std::string_view gap = rest.substr(0, rest.find_first_not_of("\"' \t"));
    const std::string_view next = rest.substr(gap.size());
    std::string key(next.substr(0, next.find_first_of(" \t\n&;|<>()#\\\"'")));
    const bool is_a_redirection = key.size() == 1 && next.substr(1).starts_with('>');
    if (gap.find_first_of(" \t") == npos || key.empty() || key[0] == '-' || is_a_redirection)
      return;
    rest.remove_prefix(gap.size() + key.size());
    mask_value(key, found);
    masked.append(gap).append(key);
  }
}

}  // namespace

bool names_a_secret(std::string_view name) {
  // All that a secret map holds is secret, as auth.user is.
  for (size_t start = 0, dot = 0; (dot = name.find('.', start)) != npos; start = dot + 1) {
    if (is_a_secrets_name(name.substr(start, dot - start))) return true;
  }
  return is_a_secrets_name(name);
}

void mask_value(std::string& value, std::vector<std::string>& found) {
  if (const std::string name = variable_in(value); !name.empty()) {
    const char* held = std::getenv(name.c_str());  // NOLINT(concurrency-mt-unsafe)
    if (held != nullptr) found.emplace_back(held);
    return;
  }
  const size_t brace = std::min(value.find('{'), value.size());
  if (value.empty() || value.starts_with("$(") || yaml::to_boolean(value) ||
      leading_placeholder(std::string_view(value).substr(brace))) {
    return;
  }
  found.push_back(value);
  value = secret_mask;
}

void mask_in_text(std::string& text, std::vector<std::string>& found) {
  std::string masked;
  std::string_view rest = text;
  while (!rest.empty()) {
    const std::string_view word =
        rest.substr(0, std::max<size_t>(rest.find_first_not_of(name_characters), 1));
    const std::string_view after = rest.substr(word.size());
    std::string_view secret;
    if (reports::looks_like_a_key(word)) {
      secret = word;
    } else if (after.starts_with("://")) {
      secret = reports::password_of_url(after.substr(3));
    } else if (names_a_secret(word)) {
      secret = value_after(after, word.starts_with('-'));
    }
    const size_t kept = secret.empty() ? word.size() : secret.data() - rest.data();
    std::string value(secret);
    mask_value(value, found);
    masked.append(rest.substr(0, kept)).append(value);
    rest.remove_prefix(kept + secret.size());
    if (!secret.empty() && word.starts_with("--") && word.find("api") != npos)
      mask_further_keys(rest, masked, found);
  }
  text = std::move(masked);
}

bool names_a_prompt(std::string_view name) {
  const std::vector<std::string> words = words_of(name);
  return !words.empty() &&
         is_among(words.back(), {"prompt", "prompts", "content", "text", "input", "inputs", "query",
                                 "system", "instructions", "message", "prefix", "suffix"});
}

std::string mask_prompt(std::string_view name, std::string_view text,
                        std::vector<std::string>& found) {
  constexpr ptrdiff_t fewest_signs = 10;  // so that "User:" and "Assistant:" stay
  if (!names_a_prompt(name) && !mentions(text, prompt_placeholder)) return std::string(text);
  std::string masked;
  while (!text.empty()) {
    size_t end = text.find('{');
    while (end != npos && !leading_placeholder(text.substr(end))) end = text.find('{', end + 1);
    const std::string_view literal = text.substr(0, end);
    const bool says_much = std::ranges::count_if(literal, [](unsigned char byte) {
                             return std::isalnum(byte) != 0 || byte >= 0x80;
                           }) >= fewest_signs;
    if (says_much) found.emplace_back(literal);
    const std::string_view placeholder =
        leading_placeholder(text.substr(literal.size())).value_or("");
    masked.append(says_much ? secret_mask : literal).append(placeholder);
    text.remove_prefix(literal.size() + placeholder.size());
  }
  return masked;
}

}  // namespace llmbench::harness
