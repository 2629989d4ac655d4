#include "reports/model/log_secrets.h"

#include <algorithm>
#include <array>

namespace llmbench::reports {
namespace {

constexpr size_t shortest_secret = 6;  // so that "None" and "False" stay
constexpr std::string_view end_of_a_word = " \t,&;|)]}\"'";

bool is_capital(char letter) {
  return letter >= 'A' && letter <= 'Z';
}

bool belongs_in_a_name(char letter) {
  return is_capital(letter) || (letter >= 'a' && letter <= 'z') ||
         (letter >= '0' && letter <= '9') || letter == '_' || letter == '-';
}

bool introduces_a_secret(std::string_view name) {
  if (name.ends_with("_KEY") || name.ends_with("_TOKEN") || name == "--token") return true;
  std::string bare;
  for (const char letter : name) {
    if (letter == '_' || letter == '-') continue;
    bare += is_capital(letter) ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  constexpr std::array endings{"apikey",    "accesskey",   "secretkey",    "privatekey", "apitoken",
                               "authtoken", "accesstoken", "hftoken",      "hubtoken",   "secret",
                               "password",  "passwd",      "authorization"};
  return std::ranges::any_of(endings, [&](const char* end) { return bare.ends_with(end); });
}

std::string_view past(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

// `rest` follows a name. Of a list, this is the first item.
std::string_view value_given(std::string_view rest, bool is_flag) {
  const bool name_is_quoted = rest.find_first_of("\\\"'") == 0;
  rest = past(rest, "\\\"'");
  const bool may_be_prose = rest.starts_with(": ");
  if (rest.starts_with('=')) {
    rest.remove_prefix(1);
  } else if (may_be_prose || rest.starts_with(":\"") || rest.starts_with(":\\") ||
             rest.starts_with(":[") || rest.starts_with(" = ")) {
    rest = past(rest, " :=");
  } else if ((is_flag && rest.starts_with(' ')) || (name_is_quoted && rest.starts_with(','))) {
    rest = past(rest, ", ");
  } else {
    return {};
  }
  if (rest.starts_with("Some(")) rest = rest.substr(rest.find('(') + 1);  // as Rust prints it
  if (rest.starts_with("b'")) rest.remove_prefix(1);
  rest = past(rest, "[\\");
  const bool is_quoted = rest.starts_with('"') || rest.starts_with('\'');
  const std::string_view quote = rest.substr(0, is_quoted ? 1 : 0);
  rest.remove_prefix(quote.size());
  for (const std::string_view scheme : {"Bearer ", "bearer ", "Basic ", "Token "}) {
    if (rest.starts_with(scheme)) rest.remove_prefix(scheme.size());
  }
  if (rest.starts_with("--")) return {};
  const std::string_view value =
      rest.substr(0, rest.find_first_of(is_quoted ? quote : end_of_a_word));
  // As in "--api-key: expected one argument".
  const bool starts_a_sentence =
      may_be_prose && !is_quoted && past(rest, "abcdefghijklmnopqrstuvwxyz").starts_with(' ');
  return starts_a_sentence ? "" : value;
}

// `rest` follows an item of a list such as ['a', 'b'], and starts with its closing quote.
std::string_view next_item(std::string_view rest) {
  if (rest.find_first_of("\"'") != 0 || !rest.substr(1).starts_with(',')) return {};
  rest = past(rest.substr(2), " \\");
  if (rest.find_first_of("\"'") != 0) return {};
  return rest.substr(1, rest.find(rest.front(), 1) - 1);
}

// `rest` follows a value of a flag that takes several, as vLLM's --api-key does.
std::string_view next_argument(std::string_view rest) {
  const std::string_view word = rest.starts_with(' ')
                                    ? rest.substr(1, rest.find_first_of(end_of_a_word, 1) - 1)
                                    : next_item(rest);
  const bool has_digit = word.find_first_of("0123456789") != std::string_view::npos;
  const bool is_key = has_digit && std::ranges::all_of(word, belongs_in_a_name);  // and no path
  return is_key && word.size() >= shortest_secret && !word.starts_with('-') ? word : "";
}

}  // namespace

bool looks_like_a_key(std::string_view word) {
  constexpr size_t shortest = 20;
  constexpr std::array prefixes{"sk-", "hf_", "nvapi-", "gsk_", "ghp_", "AIza"};
  return word.size() >= shortest && std::ranges::any_of(word, is_capital) &&
         std::ranges::any_of(prefixes, [&](const char* start) { return word.starts_with(start); });
}

std::string_view password_of_url(std::string_view rest) {
  const std::string_view authority = rest.substr(0, rest.find_first_of("/ \t\n"));
  const size_t at = authority.rfind('@');
  if (at == std::string_view::npos) return {};
  const std::string_view user = authority.substr(0, at);
  return user.substr(user.find(':') + 1);  // with no colon, all of it is a token
}

std::string without_secrets(std::string_view line) {
  std::string masked;
  masked.reserve(line.size());
  const auto mask = [&](std::string_view secret) {
    const size_t kept = secret.data() - line.data();
    masked.append(line.substr(0, kept)).append("***");
    line.remove_prefix(kept + secret.size());
  };
  while (!line.empty()) {
    const size_t length = std::ranges::find_if_not(line, belongs_in_a_name) - line.begin();
    const std::string_view word = line.substr(0, std::max<size_t>(length, 1));
    const std::string_view rest = line.substr(word.size());
    std::string_view secret;
    std::string_view (*next)(std::string_view) = nullptr;  // if more may follow
    if (looks_like_a_key(word)) {
      secret = word;
    } else if (rest.starts_with("://")) {
      // A log's URL is often inside JSON, and an image's digest follows an "@" too.
      if (word != "docker") secret = password_of_url(rest.substr(3, rest.find('"') - 3));
    } else if (length > 0) {
      const std::string_view value = value_given(rest, word.starts_with("--"));
      if (!value.empty() && introduces_a_secret(word)) {
        const std::string_view between = rest.substr(0, value.data() - rest.data());
        const bool opens_a_list =
            between.find('[') != std::string_view::npos && !between.ends_with('[');
        if (opens_a_list || value.size() >= shortest_secret) secret = value;
        if (word == "--api-key") next = next_argument;
        if (opens_a_list) next = next_item;
      }
    }
    if (secret.empty()) {
      masked += word;
      line = rest;
    }
    for (; !secret.empty(); secret = next != nullptr ? next(line) : "") mask(secret);
  }
  return masked;
}

}  // namespace llmbench::reports
