#include "harness/watch/peers.h"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "harness/probe/clocks.h"
#include "reports/readers/parts.h"

namespace llmbench::harness {
namespace {

namespace fs = std::filesystem;
namespace files = reports::run_folder;

constexpr int64_t listening_period_ns = 500'000'000;

}  // namespace

Peers::Peers(const Recording& recording)
    : part_(recording.folder()),
      shared_folder_(recording.shared_folder()),
      alarms_(shared_folder_ / files::alarms),
      name_(recording.manifest().part) {
  // A client of NFS remembers for up to a minute that a name was not there.
  std::error_code made_by_another;
  fs::create_directory(alarms_, made_by_another);
  heard_ = list_alarms();  // of an earlier job
}

bool Peers::exist() const {
  return reports::list_parts(shared_folder_).size() > 1;
}

void Peers::raise_alarm() {
  if (!own_alarm_.empty() || !exist()) return;
  own_alarm_ = fmt::format("{}.{}", name_, now_ns());
  fs::create_directories(alarms_);
  reports::AppendOnlyFile{alarms_ / own_alarm_};
}

void Peers::withdraw_alarm() {
  if (!own_alarm_.empty()) fs::remove(alarms_ / std::exchange(own_alarm_, {}));
}

std::set<std::string> Peers::list_alarms() const {
  std::set<std::string> names;
  std::error_code no_folder;
  for (const fs::path& alarm : fs::directory_iterator(alarms_, no_folder))
    names.insert(alarm.filename());
  names.erase(own_alarm_);
  return names;
}

Peers::News Peers::listen() {
  if (now_ns() - listened_ns_ < listening_period_ns) return {};
  listened_ns_ = now_ns();
  const std::set<std::string> before = std::exchange(heard_, list_alarms());
  return {!std::ranges::includes(before, heard_), !std::ranges::includes(heard_, before)};
}

void Peers::conclude() {
  if (!exist() || std::exchange(has_concluded_, true)) return;
  reports::replace_file(part_ / files::concluded, "");
}

void Peers::reopen() {
  if (std::exchange(has_concluded_, false)) fs::remove(part_ / files::concluded);
}

bool Peers::others_have_concluded() const {
  return std::ranges::all_of(reports::list_parts(shared_folder_), [this](const fs::path& part) {
    return part == part_ || fs::exists(part / files::concluded);
  });
}

}  // namespace llmbench::harness
