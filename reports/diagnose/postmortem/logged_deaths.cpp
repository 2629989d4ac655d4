#include "reports/diagnose/postmortem/logged_deaths.h"

#include <algorithm>
#include <csignal>
#include <map>
#include <ranges>

#include <fmt/core.h>

#include "reports/diagnose/exceptions.h"
#include "reports/diagnose/postmortem/citations.h"
#include "reports/diagnose/postmortem/incidents.h"
#include "reports/model/wording.h"

namespace llmbench::reports {
namespace {

// The later, the surer it is to be a cause.
enum class Manner { consequence, unexplained, signal, exception, crash, out_of_memory };

struct Death {
  const Rank* rank;
  Manner manner;
  const RaisedException* exception = nullptr;

  Origin origin() const { return exception != nullptr ? exception->origin : rank->exit_origin; }
};

bool is_before(Origin first, Origin second) {
  return first && first.file == second.file && first.line < second.line;
}

// The first line of each file at which something happened.
class FirstLines {
 public:
  void add(Origin origin) {
    if (!origin) return;
    uint32_t& line = lines_.try_emplace(origin.file, origin.line).first->second;
    line = std::min(line, origin.line);
  }

  bool precede(Origin origin) const {
    const auto first = lines_.find(origin.file);
    return first != lines_.end() && first->second < origin.line;
  }

 private:
  std::map<uint32_t, uint32_t> lines_;  // by file
};

// What ends after one of these may be ending because of it.
struct Warnings {
  FirstLines timeouts;
  FirstLines exceptions;
};

// What llmbench saw for itself has no origin, and has been judged with its times.
bool ended_badly(const Rank& rank) {
  return rank.exit_origin && rank.exit->code != 0;
}

// Errors that come after a rank's first word of a lost peer or a timeout are the wreckage.
const RaisedException* own_exception(const Evidence& evidence, const Rank& rank) {
  for (const RaisedException& exception : rank.exceptions) {
    if (is_before(rank.timeout_origin, exception.origin)) break;
    if (exception.handler || !exception.origin) continue;
    return exception.is_consequence ? nullptr : &exception;
  }
  const RaisedException* error = rank.timeout_origin ? nullptr : logged_error_of(rank);
  if (error == nullptr || (ended_badly(rank) && rank.exit->code)) return error;
  // It was the last that the rank said, before the job stood still.
  constexpr uint32_t lines_of_a_message = 8;
  const Origin end_of_error{error->origin.file, error->origin.line + lines_of_a_message};
  const bool fell_silent =
      rank.sight == Sight::messages && !is_before(end_of_error, rank.last_heard) &&
      std::ranges::none_of(
          rank.calls, [&](const Call& call) { return !is_before(call.origin, error->origin); });
  return evidence.stalled() && fell_silent ? error : nullptr;
}

Death classify(const Evidence& evidence, const Rank& rank, const Warnings& warnings) {
  if (rank.exit_origin && rank.exit->out_of_memory) return {&rank, Manner::out_of_memory};
  if (const RaisedException* exception = own_exception(evidence, rank))
    return {&rank, Manner::exception, exception};
  if (!ended_badly(rank) || rank.timeout_origin || warnings.timeouts.precede(rank.exit_origin) ||
      std::ranges::any_of(rank.exceptions, &RaisedException::is_consequence))
    return {&rank, Manner::consequence};
  switch (rank.exit->signal.value_or(0)) {
    case SIGTERM:
    case SIGINT:
    case SIGHUP:
    case SIGQUIT:
    case SIGPIPE:
      return {&rank, Manner::consequence};
    case 0:
    case SIGABRT:  // as a watchdog ends a rank that waits
      return {&rank, Manner::unexplained};
    case SIGKILL:
      return {&rank, Manner::signal};
    default:  // an exception may be a lost peer in words that are not known, and this cannot
      return {&rank,
              warnings.exceptions.precede(rank.exit_origin) ? Manner::signal : Manner::crash};
  }
}

// Those of the surest manner, in the order of their lines.
std::vector<Death> surest_deaths(const Evidence& evidence) {
  Warnings warnings;
  for (const auto& [number, rank] : evidence.ranks) {
    warnings.timeouts.add(rank.timeout_origin);
    if (const RaisedException* exception = own_exception(evidence, rank))
      warnings.exceptions.add(exception->origin);
  }
  for (const Incident& incident : evidence.postmortem->incidents) {
    if (incident.kind == Incident::Kind::engine_timeout || incident.kind == Incident::Kind::stopped)
      warnings.timeouts.add(incident.origin);
  }
  std::vector<Death> deaths;
  Manner surest = Manner::unexplained;
  for (const auto& [number, rank] : evidence.ranks) {
    const Death death = classify(evidence, rank, warnings);
    if (death.manner > surest) deaths.clear();
    surest = std::max(surest, death.manner);
    if (death.manner == surest) deaths.push_back(death);
  }
  std::ranges::stable_sort(deaths, {}, &Death::origin);
  return deaths;
}

// Of different errors in one file, the first may have brought on the others.
void drop_later_kinds(std::vector<Death>& deaths) {
  std::map<uint32_t, std::string> first_kinds;  // by file
  std::erase_if(deaths, [&](const Death& death) {
    const std::string kind =
        death.exception != nullptr ? death.exception->type : describe_exit(*death.rank->exit);
    return first_kinds.try_emplace(death.origin().file, kind).first->second != kind;
  });
}

void describe_manner(Finding& finding, const Death& death, const std::string& subject) {
  const Rank& rank = *death.rank;
  const std::optional<int> pid = rank.pid > 0 ? std::optional(rank.pid) : std::nullopt;
  if (death.exception != nullptr) {
    RaisedException exception = *death.exception;
    exception.handler.reset();
    const Activity activity = raising(rank, exception);
    finding.summary = fmt::format("{} {}.", subject, activity.description);
    finding.cause = activity.cause;
    finding.advice = activity.advice;
    return;
  }
  const ProcessExit& exit = *rank.exit;
  finding.summary = fmt::format("{} {}.", subject,
                                exit.code || exit.signal ? describe_exit(exit) : "ended abruptly");
  finding.advice = "read the end of its own output; PYTHONFAULTHANDLER=1 adds a stack to a crash.";
  if (exit.signal) finding.cause = {CauseKind::signal, pid, exit.signal};
  if (exit.out_of_memory) {
    finding.summary = subject + " ran out of memory, and was killed for it.";
    finding.cause = {CauseKind::oom_kill, pid, exit.signal};
    finding.advice = "raise the job's memory limit, or lower the batch or the cache size.";
  } else if (exit.signal == SIGBUS) {
    finding.advice = "check the size of /dev/shm, with `llmbench doctor`.";
  } else if (exit.signal == SIGKILL) {
    finding.advice =
        "that is usually the kernel's memory killer: analyze this again with the output of "
        "`dmesg -T`, `sacct -j JOB` or `kubectl describe pod`.";
  }
}

Finding explain(const Evidence& evidence, std::vector<Death> deaths) {
  drop_later_kinds(deaths);
  std::vector<int> numbers;
  numbers.reserve(deaths.size());
  for (const Death& death : deaths) numbers.push_back(death.rank->number);
  std::ranges::sort(numbers);
  Finding finding{.kind = FindingKind::dead_rank};
  const Death& first = deaths[0];
  describe_manner(finding, first, fmt::format("Rank {}", first.rank->number));
  cite(finding, evidence, first.origin());
  cite(finding, evidence, first.rank->exit_origin);
  if (numbers.size() > 1 && std::ssize(numbers) == evidence.postmortem->world_size) {
    finding.summary += " Every rank failed, so none is singled out.";
  } else {
    finding.culprits = numbers;
    if (numbers.size() > 1)
      finding.summary +=
          fmt::format(" In all, {} failed of their own accord.", name_ranks(numbers));
  }

  std::vector<int> victims;
  for (const auto& [number, rank] : evidence.ranks) {
    finding.involved.push_back(number);
    if (rank.timeout_origin && !std::ranges::binary_search(numbers, number))
      victims.push_back(number);
  }
  if (victims.empty()) return finding;
  finding.evidence.push_back(
      fmt::format("{} only gave up waiting.", capitalized(name_ranks(victims))));
  cite(finding, evidence, evidence.ranks.at(victims[0]).timeout_origin);
  return finding;
}

}  // namespace

const RaisedException* logged_error_of(const Rank& rank) {
  if (rank.exceptions.empty()) return nullptr;
  const RaisedException& last = rank.exceptions.back();
  return last.handler && !last.is_consequence && last.origin ? &last : nullptr;
}

std::optional<Finding> find_own_failure(const Evidence& evidence) {
  std::vector<Death> deaths = surest_deaths(evidence);
  if (deaths.empty() || deaths[0].manner == Manner::unexplained) return std::nullopt;
  return explain(evidence, std::move(deaths));
}

std::optional<Finding> find_unexplained_exit(const Evidence& evidence) {
  std::vector<Death> deaths = surest_deaths(evidence);
  if (deaths.empty()) return std::nullopt;
  // In a job that stalled, an abort beside another rank's exit is likely to be a watchdog's.
  const auto was_aborted = [](const Death& death) { return death.rank->exit->signal == SIGABRT; };
  if (evidence.stalled() && !was_aborted(deaths[0])) std::erase_if(deaths, was_aborted);
  Finding finding = explain(evidence, deaths);
  const Rank& first = *deaths[0].rank;
  const bool was_waited_for = std::ranges::any_of(evidence.ranks, [&](const auto& entry) {
    return is_before(first.exit_origin, entry.second.timeout_origin);
  });
  if (first.exit->signal == SIGABRT && !was_waited_for) {
    finding.culprits.clear();
    finding.evidence.emplace_back(
        "PyTorch's watchdog aborts a rank that waits, so this one may be a victim. What it printed "
        "before is not in these files.");
    finding.advice =
        std::string("analyze the ranks' own output too. Failing that, ") + capture_advice;
  } else {
    finding.evidence.emplace_back("No file says why, and no other rank failed before it.");
  }
  return finding;
}

}  // namespace llmbench::reports
