#include "harness/monitor/process_gauges.h"

#include <sys/stat.h>

#include "harness/probe/clocks.h"
#include "harness/probe/proc_files.h"
#include "harness/probe/process.h"

namespace llmbench::harness {
namespace {

struct Usage {
  int64_t anonymous_bytes;
  int64_t threads;
};

// Empty once the process has let go of its memory.
std::optional<Usage> usage_of(pid_t pid) {
  const std::string status = read_proc(pid, "status");
  const auto number = [&](const char* key) { return leading_number(value_of(status, key)); };
  const std::optional<int64_t> resident_kib = number("RssAnon:");
  if (!resident_kib) return std::nullopt;
  return Usage{1024 * (*resident_kib + number("VmSwap:").value_or(0)),
               number("Threads:").value_or(1)};
}

// Since Linux 6.2 it is the folder's size, which spares listing them.
int64_t descriptor_count(pid_t pid) {
  const std::string folder = proc_path(pid, "fd");
  struct stat info{};
  if (stat(folder.c_str(), &info) == 0 && info.st_size > 0) return info.st_size;
  return std::ssize(numbered_entries(folder));
}

std::optional<double> limit_of(int64_t amount, std::optional<int64_t> room) {
  if (!room) return std::nullopt;
  return static_cast<double>(amount + *room);
}

}  // namespace

void ProcessGauges::survey() {
  const std::string name = process_name(pid_);
  const auto most_open = leading_number(value_of(read_proc(pid_, "limits"), "Max open files"));
  const std::optional<Usage> usage = usage_of(pid_);
  if (!usage) return;
  memory_.process = descriptors_.process = threads_.process = name;
  memory_.limit = limit_of(usage->anonymous_bytes, cgroup_.room_for_bytes());
  descriptors_.limit = limit_of(0, most_open);
  threads_.limit = limit_of(usage->threads, cgroup_.room_for_threads());
}

void ProcessGauges::read(reports::ResourceLog& log) const {
  const int64_t descriptors = descriptor_count(pid_);
  const std::optional<Usage> usage = usage_of(pid_);
  if (!usage) return;
  const int64_t time_ns = now_ns();
  log.add(pid_, memory_, {time_ns, static_cast<double>(usage->anonymous_bytes)});
  log.add(pid_, threads_, {time_ns, static_cast<double>(usage->threads)});
  if (descriptors > 0) log.add(pid_, descriptors_, {time_ns, static_cast<double>(descriptors)});
}

}  // namespace llmbench::harness
