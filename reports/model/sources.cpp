#include "reports/model/sources.h"

#include "reports/model/clipping.h"
#include "reports/model/log_secrets.h"

namespace llmbench::reports {

std::string shortened(std::string_view text) {
  // More than is kept is looked at, since a secret may be known only by its end.
  return clipped(without_secrets(clipped(text, 4 * longest_quote)), longest_quote);
}

uint32_t Sources::add_file(std::string name, Unit unit) {
  files_.push_back({std::move(name), unit});
  return static_cast<uint32_t>(files_.size() - 1);
}

uint32_t Sources::add_quote(std::string_view text) {
  std::string quote = shortened(text);
  if (const auto known = quote_numbers_.find(quote); known != quote_numbers_.end())
    return known->second;
  const auto number = static_cast<uint32_t>(quotes_.size());
  quote_numbers_.emplace(quotes_.emplace_back(std::move(quote)), number);
  return number;
}

Citation Sources::look_up(Origin origin) const {
  Citation citation = files_.at(origin.file);
  citation.line = origin.line;
  citation.text = quotes_.at(origin.quote);
  return citation;
}

}  // namespace llmbench::reports
