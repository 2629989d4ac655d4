#include "harness/watch/trace_command.h"

#include "harness/run/descriptor_limit.h"
#include "harness/watch/supervisor.h"

namespace llmbench::harness {

int trace_command(const TraceOptions& options, const Installation& installation) {
  if (options.tracing.keep_all && options.max_disk_bytes)
    throw std::runtime_error("--keep all lets the traces grow, so it cannot go with --max-disk");
  check_descriptors_to_supervise();
  TraceOptions workable = options;
  workable.folder = folder_with_room(options.folder);
  const std::optional<reports::ProcessExit> exit = Supervisor(workable, installation).run();
  return exit ? end_as(*exit) : static_cast<int>(reports::Verdict::fault);
}

}  // namespace llmbench::harness
