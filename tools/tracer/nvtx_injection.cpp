// The tracer as an NVTX tool, which is how it learns the range that encloses each call. Ranges of
// all domains share one stack per thread.

#include <cstring>

#include "engine/abi/nvtx.h"
#include "tools/tracer/permanent.h"
#include "tools/tracer/state.h"

namespace llmbench::tracer {
namespace {

using Attributes = abi::NvtxEventAttributes;

// NCCL's own ranges open and close inside a call, so they enclose none.
template <typename Change>
int change_ranges(Change change) {
  ThreadState* thread = this_thread.in_nccl != nullptr ? nullptr : thread_state();
  if (thread == nullptr) return 0;
  const int level = change(thread->ranges);
  if (ProcessState* process = started_process_state())
    thread->ranges.publish(process->writer, thread->id);
  return level;
}

int push(const char* name) {
  return change_ranges([name](RangeStack& ranges) { return ranges.push(name); });
}

int pop() {
  return change_ranges([](RangeStack& ranges) { return ranges.pop(); });
}

// Wide names are not kept, but their pops must still pair up.
int push_wide(const wchar_t* /*name*/) {
  return push(nullptr);
}

int push_attributes(const Attributes* attributes) {
  const bool named = attributes != nullptr && attributes->size >= sizeof(Attributes) &&
                     (attributes->message_type == Attributes::Message::ascii ||
                      attributes->message_type == Attributes::Message::registered);
  return push(named ? static_cast<const char*>(attributes->message) : nullptr);
}

int push_in_domain(void* /*domain*/, const Attributes* attributes) {
  return push_attributes(attributes);
}

int pop_in_domain(void* /*domain*/) {
  return pop();
}

// The handle of a registered string is a copy of it. NVTX has no call that unregisters one.
const void* register_string(void* /*domain*/, const char* text) {
  const trace::SlowPath slow;
  if (text == nullptr) return nullptr;
  const size_t length = strnlen(text, trace::max_range_name_bytes);
  void* copy = allocate_permanent(length + 1);
  return copy != nullptr ? std::memcpy(copy, text, length) : nullptr;
}

template <typename Function>
void attach(const abi::NvtxCallbacks& callbacks, int module, unsigned id, Function* function) {
  abi::NvtxFunction** slots = nullptr;
  unsigned count = 0;
  if (callbacks.get_module_slots(module, &slots, &count) != 0 && id < count &&
      slots[id] != nullptr) {
    *slots[id] = reinterpret_cast<abi::NvtxFunction>(function);
  }
}

}  // namespace

// Called once by each instrumented binary in the process.
extern "C" [[gnu::visibility("default")]] int InitializeInjectionNvtx2(
    abi::NvtxGetExportTable get_export_table) {
  namespace core = abi::nvtx_core;
  namespace domains = abi::nvtx_domains;
  const auto* callbacks =
      static_cast<const abi::NvtxCallbacks*>(get_export_table(abi::nvtx_callbacks_table));
  if (callbacks == nullptr) return 0;
  attach(*callbacks, core::module, core::range_push_a, push);
  attach(*callbacks, core::module, core::range_push_w, push_wide);
  attach(*callbacks, core::module, core::range_push_ex, push_attributes);
  attach(*callbacks, core::module, core::range_pop, pop);
  attach(*callbacks, domains::module, domains::range_push_ex, push_in_domain);
  attach(*callbacks, domains::module, domains::range_pop, pop_in_domain);
  attach(*callbacks, domains::module, domains::register_string_a, register_string);
  return 1;
}

}  // namespace llmbench::tracer
