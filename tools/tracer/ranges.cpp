#include "tools/tracer/ranges.h"

#include <cstring>

namespace llmbench::tracer {

trace::DefinitionId RangeNames::intern(trace::Writer& writer, std::string_view name) {
  if (name.empty()) return 0;
  const uint64_t key = hash_bytes(name);
  if (ids_.get(key) == 0 && count_.load() < max_names) {
    const trace::SlowPath slow(&mutex_);
    ++count_;
    ids_.set(key, writer.define(trace::DefinitionKind::name, name));
  }
  return static_cast<trace::DefinitionId>(ids_.get(key));
}

int RangeStack::push(const char* name) {
  if (depth_ < ranges_.size()) {
    Range& range = ranges_[depth_];
    range.id = 0;
    range.length = name != nullptr ? static_cast<uint32_t>(strnlen(name, range.name.size())) : 0;
    if (name != nullptr) std::memcpy(range.name.data(), name, range.length);
  }
  return static_cast<int>(depth_++);
}

}  // namespace llmbench::tracer
