#include "reports/diagnose/leaks.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include <fmt/core.h>

#include "reports/diagnose/trends.h"
#include "reports/model/wording.h"

namespace llmbench::reports {
namespace {

// Up to `most` of the effect, for each unit of the cause, comes with it. Causes come before
// effects.
struct Consequence {
  Resource cause;
  Resource effect;
  double most = HUGE_VAL;
};

constexpr std::array<Consequence, 12> consequences{{
    {Resource::communicators, Resource::gpu_memory},
    {Resource::communicators, Resource::shm},
    {Resource::communicators, Resource::threads},
    {Resource::communicators, Resource::fds},
    {Resource::communicators, Resource::rss},
    {Resource::gpu_memory, Resource::fds},
    {Resource::gpu_memory, Resource::rss, 2},
    {Resource::kv_blocks, Resource::rss},  // on a CPU, each new block is touched for the first time
    {Resource::shm, Resource::fds, 1 / (4 * kibibyte)},
    {Resource::threads, Resource::fds, 4},
    {Resource::threads, Resource::rss, 2.5 * mebibyte},
    {Resource::fds, Resource::rss, 64 * kibibyte},
}};

// Trends of one resource, the fastest first.
using Group = std::vector<Trend>;

std::optional<int64_t> exhausted_at(const Group& group) {
  // The processes of a job draw on one container's memory and threads, and may share a GPU.
  const Resource resource = group.front().series.resource;
  const bool is_shared = resource == Resource::rss || resource == Resource::threads;
  std::optional<int64_t> soonest;
  for (const Trend& trend : group) {
    if (!trend.room) continue;
    double rate = 0;
    for (const Trend& other : group) {
      if (other.part != trend.part) continue;
      if (is_shared || &other == &trend ||
          (trend.series.gpu && other.series.gpu == trend.series.gpu))
        rate += other.per_request;
    }
    const double more = std::min(*trend.room / rate, 1e15);
    soonest = std::min(soonest.value_or(INT64_MAX), trend.last_request + std::lround(more) + 1);
  }
  return soonest;
}

std::string describe_amount(const ResourceSeries& series, double amount) {
  const ResourceTraits& traits = traits_of(series);
  if (series.is_share) return fmt::format("{:.3g}% of the KV cache", 100 * amount);
  if (traits.is_bytes) return describe_bytes(amount);
  const double whole = std::round(std::max(amount, 0.0));
  if (std::abs(amount - whole) <= 0.05 * whole || amount <= 0) {
    return counted(static_cast<uint64_t>(whole), traits.noun);
  }
  return fmt::format("{:.2g} {}s", amount, traits.noun);
}

std::string describe_rate(const Trend& trend) {
  const ResourceTraits& traits = traits_of(trend.series);
  return fmt::format("{}{} per request", describe_amount(trend.series, trend.per_request),
                     traits.is_bytes ? fmt::format(" of {}", traits.noun) : "");
}

std::vector<int> ranks_of(const Evidence& evidence, const Group& group) {
  std::vector<int> ranks;
  for (const auto& [number, rank] : evidence.ranks) {
    const auto is_its = [&](const Trend& trend) {
      return trend.rank ? trend.rank == rank.number
                        : trend.series.pid == rank.pid &&
                              rank.host == evidence.run_of(trend.part).manifest.host;
    };
    if (std::ranges::any_of(group, is_its)) ranks.push_back(number);
  }
  return ranks;
}

std::string name_holder(const Evidence& evidence, const Trend& trend) {
  const std::string place = trend.series.gpu ? fmt::format(" on GPU {}", *trend.series.gpu) : "";
  if (!trend.series.pid) return "the server" + place;
  const std::vector<int> ranks = ranks_of(evidence, {trend});
  const std::string& process = trend.series.process;
  const std::string name = !ranks.empty()    ? name_ranks(ranks)
                           : process.empty() ? "a process"
                                             : "process " + printable(process);
  return fmt::format("{} (pid {}){}", name, *trend.series.pid, place);
}

std::string describe_descriptor(int fd) {
  if (fd == 1) return "its standard output";
  return fd == 2 ? "its standard error" : fmt::format("descriptor {}", fd);
}

std::string summarize(const Evidence& evidence, const Group& group, const std::vector<int>& ranks) {
  const Trend& fastest = group.front();
  const std::string holder = capitalized(name_holder(evidence, fastest));
  if (fastest.series.resource == Resource::pipe) {
    return fmt::format("{} writes {} per request to {}, a pipe that nobody is reading.", holder,
                       describe_bytes(fastest.per_request),
                       describe_descriptor(fastest.series.fd.value_or(1)));
  }
  if (group.size() == 1) return fmt::format("{} leaks {}.", holder, describe_rate(fastest));
  const bool alike = group.back().per_request >= 0.9 * fastest.per_request;
  const char* holders =
      fastest.series.gpu && (!fastest.series.pid || group[1].series.pid == fastest.series.pid)
          ? "GPUs"
          : "processes";
  return fmt::format("{} each leak {}{}.",
                     ranks.size() == group.size() ? capitalized(name_ranks(ranks))
                                                  : fmt::format("{} {}", group.size(), holders),
                     alike ? "" : "up to ", describe_rate(fastest));
}

void add_details(const Evidence& evidence, const Trend& trend, Finding& finding) {
  const ResourceSeries& series = trend.series;
  finding.evidence.push_back(fmt::format(
      "{} went from {} to {} over {}.",
      series.resource == Resource::pipe ? "The pipe" : capitalized(name_holder(evidence, trend)),
      describe_amount(series, trend.first_amount), describe_amount(series, trend.last_amount),
      counted(trend.last_request - trend.first_request, "request")));
  if (trend.rank && evidence.ranks.at(*trend.rank).has_lost_calls) {
    finding.evidence.emplace_back("That counts from the oldest call that is still in its trace.");
  }
  if (series.gpu && !series.pid) {
    finding.evidence.emplace_back(
        "NVML does not name the job's processes, so that is the whole GPU's, which was empty "
        "before.");
  }
  if (!series.readers.empty()) {
    finding.evidence.push_back(fmt::format("It should be read by {}.", printable(series.readers)));
  }
  if (const Call* call = trend.allocation) {
    finding.leak->site = evidence.sites.at(call->site);
    std::string line = fmt::format("Most of it comes from {}", trace::op_name(call->signature.op));
    if (const Frame* site = call_site(finding.leak->site, call->signature.op)) {
      line += " in " + describe_frame(*site);
      for (const Frame* caller : callers_of(finding.leak->site, *site))
        line += "; from " + describe_frame(*caller);
    }
    finding.evidence.push_back(line + ".");
  }
}

std::string describe_end(const Group& group, int64_t request) {
  const auto limited =
      std::ranges::find_if(group, [](const Trend& trend) { return trend.room.has_value(); });
  const ResourceSeries& series = limited->series;
  const std::string size =
      series.is_share ? "" : fmt::format(" ({})", describe_amount(series, *series.limit));
  if (series.resource == Resource::pipe) {
    return fmt::format("The pipe{} is full near request {}, and then the writer blocks.", size,
                       with_commas(request));
  }
  return fmt::format("It runs out near request {}, at the limit set by {}{}.", with_commas(request),
                     traits_of(series).limit, size);
}

// `groups` holds the leak itself, and then its consequences.
Finding explain(const Evidence& evidence, const std::vector<Group>& groups) {
  const Group& group = groups.front();
  const Trend& fastest = group.front();
  Finding finding{.kind = FindingKind::leak, .culprits = ranks_of(evidence, group)};
  finding.involved = finding.culprits;
  finding.summary = summarize(evidence, group, finding.culprits);
  finding.leak = {fastest.series.resource, fastest.per_request, std::nullopt, fastest.series.pid};
  finding.advice = traits_of(fastest.series).advice;
  add_details(evidence, fastest, finding);

  std::optional<int64_t>& soonest = finding.leak->exhausted_at_request;
  std::string ending =
      "No limit on it is known, and it kept growing through the run's second half.";
  for (const Group& part : groups) {
    if (&part != &group)
      finding.evidence.push_back(fmt::format("With it go {}.", describe_rate(part.front())));
    if (const std::optional<int64_t> request = exhausted_at(part);
        request && *request < soonest.value_or(INT64_MAX)) {
      soonest = request;
      ending = describe_end(part, *request);
    }
  }
  finding.evidence.push_back(ending);
  return finding;
}

// Moves out of `effects` those that `causes` account for.
Group take_consequences(const Group& causes, Group& effects, double most) {
  const auto stands_alone = [&](const Trend& effect) {
    return std::ranges::none_of(causes, [&](const Trend& cause) {
      const bool is_shared = !cause.series.pid || !effect.series.pid;
      return (is_shared || cause.series.pid == effect.series.pid) &&
             effect.per_request <= 1.1 * most * cause.per_request;
    });
  };
  const auto explained = std::ranges::stable_partition(effects, stands_alone);
  Group taken(explained.begin(), explained.end());
  effects.erase(explained.begin(), explained.end());
  return taken;
}

}  // namespace

std::vector<Finding> find_leaks(const Evidence& evidence) {
  if (!evidence.run) return {};
  std::vector<Finding> findings;
  std::map<Resource, Group> groups;
  for (const Trend& trend : find_trends(evidence)) {
    if (trend.series.resource == Resource::pipe) {
      findings.push_back(explain(evidence, {{trend}}));
    } else {
      groups[trend.series.resource].push_back(trend);
    }
  }
  std::map<Resource, std::vector<Group>> effects;
  for (const auto& [cause, effect, most] : consequences) {
    Group taken = take_consequences(groups[cause], groups[effect], most);
    if (!taken.empty()) effects[cause].push_back(std::move(taken));
  }
  for (const auto& [resource, group] : groups) {
    if (group.empty()) continue;
    effects[resource].insert(effects[resource].begin(), group);
    findings.push_back(explain(evidence, effects[resource]));
  }
  std::ranges::stable_sort(findings, {}, [](const Finding& finding) {
    return finding.leak->exhausted_at_request.value_or(INT64_MAX);
  });
  return findings;
}

}  // namespace llmbench::reports
