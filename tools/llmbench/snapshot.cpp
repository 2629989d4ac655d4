#include "reports/render/snapshot.h"

#include <iostream>

#include "harness/run/snapshot_job.h"
#include "reports/render/render.h"
#include "tools/llmbench/commands.h"

namespace llmbench::cli {

int snapshot(const SnapshotArguments& arguments) {
  const harness::SnapshotResult result = harness::snapshot_job(arguments.pid, arguments.out);
  std::cerr << "run folder: " << result.folder.string() << "\n\n";
  std::cout << reports::render_snapshot(result.snapshot) << '\n'
            << reports::render_text(result.report);
  return static_cast<int>(result.report.verdict);
}

}  // namespace llmbench::cli
