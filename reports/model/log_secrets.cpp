#include "reports/model/log_secrets.h"

#include <algorithm>
#include <array>

namespace llmbench::reports {
namespace {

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
             rest.starts_with(" = ")) {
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
      rest.substr(0, rest.find_first_of(is_quoted ? quote : " \t,&;|)]}\"'"));
  // As in "--api-key: expected one argument".
  const bool starts_a_sentence =
      may_be_prose && !is_quoted && past(rest, "abcdefghijklmnopqrstuvwxyz").starts_with(' ');
  return starts_a_sentence ? "" : value;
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
  constexpr size_t shortest = 6;  // so that "None" and "False" stay
  std::string masked;
  masked.reserve(line.size());
  while (!line.empty()) {
    const size_t length = std::ranges::find_if_not(line, belongs_in_a_name) - line.begin();
    const std::string_view word = line.substr(0, std::max<size_t>(length, 1));
    const std::string_view rest = line.substr(word.size());
    std::string_view secret;
    if (looks_like_a_key(word)) {
      secret = word;
    } else if (rest.starts_with("://")) {
      // A log's URL is often inside JSON, and an image's digest follows an "@" too.
      if (word != "docker") secret = password_of_url(rest.substr(3, rest.find('"') - 3));
    } else if (length > 0) {
      const std::string_view value = value_given(rest, word.starts_with("--"));
      if (value.size() >= shortest && introduces_a_secret(word)) secret = value;
    }
    const size_t kept = secret.empty() ? word.size() : secret.data() - line.data();
    masked += line.substr(0, kept);
    if (!secret.empty()) masked += "***";
    line.remove_prefix(kept + secret.size());
  }
  return masked;
}

}  // namespace llmbench::reports
