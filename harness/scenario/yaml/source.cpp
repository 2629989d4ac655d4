#include "harness/scenario/yaml/source.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include <fmt/core.h>

#include "harness/scenario/yaml/encoding.h"

namespace llmbench::harness::yaml {

bool Origin::is_after(const Origin& other) const {
  return std::pair(source->override_number, offset) >
         std::pair(other.source->override_number, other.offset);
}

size_t Origin::line() const {
  return 1 + std::ranges::count(std::string_view(source->text).substr(0, offset), '\n');
}

void Origin::fail(std::string_view cause) const {
  if (source->override_number > 0) {
    throw std::runtime_error(fmt::format("{}: {}", source->name, cause));
  }
  const auto before = std::string_view(source->text).substr(0, offset);
  const auto on_line = before.substr(before.rfind('\n') + 1);
  const auto column = 1 + on_line.size() - std::ranges::count_if(on_line, is_continuation_byte);
  throw std::runtime_error(fmt::format("{}:{}:{}: {}", source->name, line(), column, cause));
}

}  // namespace llmbench::harness::yaml
