#include "reports/readers/join/tails.h"

#include <algorithm>
#include <ranges>

#include <fmt/format.h>

namespace llmbench::reports::join {
namespace {

using namespace logs;

constexpr size_t most_tails_kept = 256;  // of all jobs

// Without what differs between ranks that fared alike, such as times and names.
std::string gist_of(const Fact::Content& content) {
  if (const auto* raised = std::get_if<Raised>(&content))
    return raised->exception.is_consequence ? "a consequence" : raised->exception.type;
  if (const auto* timeout = std::get_if<Timeout>(&content))
    return fmt::format("{} {}", trace::op_name(timeout->op), timeout->seq.value_or(0));
  if (const auto* ended = std::get_if<Ended>(&content))
    return fmt::format("ended {} {}", ended->code.value_or(0), ended->signal.value_or(0));
  if (const auto* reported = std::get_if<Reported>(&content))
    return fmt::format("incident {}", static_cast<int>(reported->kind));
  return std::to_string(content.index());
}

size_t story_of(const LogFile& file) {
  std::set<std::string> gists;
  for (const std::vector<Episode>& series : file.series) {
    for (const Subject& subject : series.back().subjects | std::views::values) {
      for (const auto& sample : subject.topics | std::views::values) {
        for (const Statement& statement : sample.items) gists.insert(gist_of(statement.content));
      }
      for (const auto& end : subject.communicators.items)
        gists.insert(fmt::format("calls {:x}", end->history));
    }
  }
  return std::hash<std::string>()(fmt::format("{}", fmt::join(gists, "\n")));
}

}  // namespace

void Tails::add(const LogFile& file, std::vector<std::string> lines) {
  if (lines.empty() || kept_.contains(file.path)) return;
  const size_t story = story_of(file);
  kept_.emplace(file.path, Kept{story, std::move(lines)});
  ++tallies_[story].seen;
  ++tallies_[story].kept;
  if (kept_.size() <= most_tails_kept) return;
  const auto spare = std::ranges::max_element(kept_ | std::views::reverse, {}, [&](auto& entry) {
    const Tally& tally = tallies_.at(entry.second.story);
    return std::pair(tally.kept, tally.seen);
  });
  --tallies_[spare->second.story].kept;
  kept_.erase(std::prev(spare.base()));
}

std::vector<LogTail> Tails::of(const std::set<std::string>& paths) const {
  // One of each story comes before a second of any.
  std::map<size_t, size_t> taken;
  std::vector<std::tuple<size_t, size_t, std::string>> order;
  for (const auto& [path, kept] : kept_) {
    if (paths.contains(path))
      order.emplace_back(taken[kept.story]++, tallies_.at(kept.story).seen, path);
  }
  std::ranges::sort(order);
  std::vector<LogTail> tails;
  for (const auto& [place, seen, path] : order | std::views::take(most_tails_shown))
    tails.push_back({path, kept_.at(path).lines});
  return tails;
}

}  // namespace llmbench::reports::join
