#pragma once

#include <filesystem>
#include <map>
#include <set>

#include "reports/model/stack.h"
#include "reports/trace/debug_info.h"
#include "reports/trace/reader.h"

namespace llmbench::trace {

// Source lines for the addresses in traces. They are resolved at capture and kept in symbols.json
// beside the traces, so that a report reads the same on a machine that lacks the programs.
class Symbols {
 public:
  // Resolves what the folder's traces hold now, and writes its symbols.json.
  static void capture(const std::filesystem::path& folder);

  // From the trace's symbols.json, failing that from this machine, failing that unresolved.
  reports::Stack stack(const Reader& trace, DefinitionId site);

 private:
  void load(const std::filesystem::path& folder);
  const reports::Stack& frames(const ReturnAddress& address);

  std::set<std::filesystem::path> loaded_folders_;
  std::map<ReturnAddress, reports::Stack> known_;
  DebugInfo debug_info_;
};

}  // namespace llmbench::trace
