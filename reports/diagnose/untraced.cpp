#include "reports/diagnose/untraced.h"

#include <algorithm>

#include <fmt/core.h>

#include "reports/diagnose/activity.h"
#include "reports/model/wording.h"

namespace llmbench::reports {
namespace {

// The outermost frame of PyTorch's own that the thread is in, which names the call.
const Frame* collective_of(const ThreadSnapshot& thread) {
  const auto frame =
      std::find_if(thread.python.rbegin(), thread.python.rend(), [](const Frame& each) {
        return each.file.ends_with("torch/distributed/distributed_c10d.py") &&
               each.function != "wrapper";
      });
  return frame != thread.python.rend() ? &*frame : nullptr;
}

// Waits on a handle, and those of programs in other languages, show only in the native stack.
bool is_inside_a_back_end(const ThreadSnapshot& thread) {
  return std::ranges::any_of(thread.native, [](const Frame& frame) {
    return frame.function.starts_with("c10d::") || file_name(frame.module).starts_with("libnccl");
  });
}

}  // namespace

std::optional<Finding> find_missing_rank_by_stacks(const Evidence& evidence) {
  if (evidence.recorded_calls > 0) return std::nullopt;
  Finding finding{.kind = FindingKind::missing_rank};
  std::vector<int> waiting;
  std::string call;
  std::optional<Activity> cause;
  for (const auto& [number, rank] : evidence.ranks) {
    const ProcessSnapshot* process = process_of(evidence, rank);
    if (process == nullptr || process->threads.empty()) continue;
    finding.involved.push_back(number);
    const auto inside = std::ranges::find_if(process->threads, collective_of);
    const ThreadSnapshot& thread = inside != process->threads.end() ? *inside : process->threads[0];
    if (const Frame* collective = collective_of(thread)) {
      // Workers wait like this for their next step, too.
      const bool may_be_idle =
          collective->function.starts_with("broadcast") || collective->function.starts_with("recv") ||
          collective->function.starts_with("scatter");
      if (thread.woke || may_be_idle) continue;
      waiting.push_back(number);
      const Frame* site = own_frame(thread.python);
      call = collective->function + (site != nullptr ? " at " + describe_place(*site) : "");
    } else if (!is_inside_a_back_end(thread) && !is_working(*process)) {
      const auto activity = activity_of(*evidence.snapshot, *process, thread);
      if (!activity || (is_spinning(thread) && thread.moved)) return std::nullopt;
      finding.culprits.push_back(number);
      if (!cause) cause = activity;
    }
  }
  if (waiting.empty() || !cause) return std::nullopt;
  finding.summary = fmt::format("{} is in no collective, while rank {} waits in {}.",
                                capitalized(name_ranks(finding.culprits)), waiting.back(), call);
  if (finding.culprits.size() > 1) finding.summary.replace(finding.summary.find(" is "), 4, " are ");
  finding.evidence.push_back(fmt::format(
      "This rests on stacks alone, which stood still for {:.1f} s. `llmbench trace` would record "
      "the calls.",
      static_cast<double>(evidence.snapshot->interval_ns) / 1e9));
  finding.advice = "see what it does there: snapshot.json has its stacks.";
  attach(finding, fmt::format("Rank {}", finding.culprits[0]), *cause);
  return finding;
}

}  // namespace llmbench::reports
