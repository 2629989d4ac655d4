#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "reports/model/stack.h"
#include "reports/trace/reader.h"

namespace llmbench::trace {

// Looks addresses up in the programs and libraries on this machine, with libdw.
class DebugInfo {
 public:
  DebugInfo();
  ~DebugInfo();

  // More than one frame where calls were inlined. Empty if the module is not here, or has been
  // rebuilt since: a wrong line would be worse than none.
  reports::Stack resolve(const ReturnAddress& address);

 private:
  class Module;
  std::map<std::string, std::unique_ptr<Module>> modules_;
};

}  // namespace llmbench::trace
