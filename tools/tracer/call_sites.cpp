#include "tools/tracer/call_sites.h"

#include <cstdlib>

namespace llmbench::tracer {
namespace {

trace::DefinitionId define_module(trace::Writer& writer, const LoadedObject& object) {
  char* path = realpath(object.name, nullptr);
  const trace::DefinitionId id = writer.define(trace::DefinitionKind::module, object.module,
                                               path != nullptr ? path : object.name);
  std::free(path);
  return id;
}

}  // namespace

uint64_t CallSites::learn(trace::Writer& writer, trace::DefinitionId callee,
                          uintptr_t return_address) {
  if (full_.load(std::memory_order_relaxed)) return 0;
  // Before our own lock is taken, because this takes the loader's. The address is one inside the
  // call instruction: the one after it may belong to the next function.
  const LoadedObject object = object_holding(return_address - 1);

  const trace::SlowPath slow(&mutex_);
  if (const uint64_t known = nodes_.get(key(callee, return_address))) return known;
  trace::FrameDefinition frame{callee, 0, return_address - object.load_bias};
  if (object.name != nullptr) {
    const uint64_t module_key = mix(hash_bytes(object.name), object.load_bias);
    frame.module = static_cast<trace::DefinitionId>(modules_.get(module_key));
    if (frame.module == 0) {
      frame.module = define_module(writer, object);
      modules_.set(module_key, frame.module);
    }
  }
  const Node node{writer.define(trace::DefinitionKind::frame, frame),
                  find_unwind_rule(object.unwind_index, return_address - 1)};
  const auto known = std::bit_cast<uint64_t>(node);
  if (node.id != 0 && nodes_.set(key(callee, return_address), known)) return known;
  full_.store(true);
  writer.raise(trace::flag::tables_full);
  return 0;
}

void CallSites::forget_unloaded() {
  nodes_.erase_keys(
      [](uint64_t key) { return object_holding(address_in(key) - 1).name == nullptr; });
}

}  // namespace llmbench::tracer
