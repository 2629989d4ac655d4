#include <iostream>

#include "reports/render/render.h"
#include "tools/llmbench/commands.h"

namespace llmbench::cli {

// The report goes to stderr, because stdout is the command's.
int trace(const harness::TraceOptions& options) {
  return harness::trace_command(
      options, harness::Installation::of_this_program(),
      [](const reports::Report& report, const std::filesystem::path& folder) {
        std::cerr << "run folder: " + folder.string() + "\n\n" + reports::render_text(report);
      });
}

}  // namespace llmbench::cli
