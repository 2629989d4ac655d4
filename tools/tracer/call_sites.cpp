#include "tools/tracer/call_sites.h"

#include <link.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <span>

namespace llmbench::tracer {
namespace {

// The loaded object that holds `address`. It is on the calling stack, so it cannot be unloaded.
struct LoadedObject {
  uintptr_t address;
  const char* name = nullptr;  // null if the address is in none, as in generated code
  uintptr_t load_bias = 0;
  const uint8_t* unwind_index = nullptr;
  trace::ModuleDefinition module{};
};

void read_build_id(const char* notes, size_t bytes, trace::ModuleDefinition& module) {
  const auto padded = [](size_t size) { return (size + 3) / 4 * 4; };
  for (size_t at = 0; at + sizeof(Elf64_Nhdr) <= bytes;) {
    const auto& note = *reinterpret_cast<const Elf64_Nhdr*>(notes + at);
    const size_t content = at + sizeof note + padded(note.n_namesz);
    at = content + padded(note.n_descsz);
    if (note.n_type == NT_GNU_BUILD_ID && note.n_descsz <= module.build_id.size() && at <= bytes) {
      module.build_id_bytes = note.n_descsz;
      std::memcpy(module.build_id.data(), notes + content, note.n_descsz);
    }
  }
}

int inspect(dl_phdr_info* info, size_t /*info_size*/, void* argument) {
  auto& object = *static_cast<LoadedObject*>(argument);
  const std::span headers(info->dlpi_phdr, info->dlpi_phnum);
  const auto holds_address = [&](const Elf64_Phdr& header) {
    return header.p_type == PT_LOAD &&
           object.address - (info->dlpi_addr + header.p_vaddr) < header.p_memsz;
  };
  if (std::ranges::none_of(headers, holds_address)) return 0;

  object.name = *info->dlpi_name != '\0' ? info->dlpi_name : "/proc/self/exe";
  object.load_bias = info->dlpi_addr;
  for (const Elf64_Phdr& header : headers) {
    const uintptr_t start = info->dlpi_addr + header.p_vaddr;
    if (header.p_type == PT_GNU_EH_FRAME) {
      object.unwind_index = reinterpret_cast<const uint8_t*>(start);
    } else if (header.p_type == PT_NOTE && header.p_align == 4) {
      read_build_id(reinterpret_cast<const char*>(start), header.p_memsz, object.module);
    }
  }
  return 1;
}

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
  LoadedObject object{.address = return_address - 1};
  dl_iterate_phdr(inspect, &object);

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
                  find_unwind_rule(object.unwind_index, object.address)};
  const auto known = std::bit_cast<uint64_t>(node);
  if (node.id != 0 && nodes_.set(key(callee, return_address), known)) return known;
  full_.store(true);
  writer.raise(trace::flag::tables_full);
  return 0;
}

}  // namespace llmbench::tracer
