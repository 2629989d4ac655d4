#pragma once

#include <sys/types.h>

#include <map>
#include <span>
#include <string>
#include <vector>

#include "reports/readers/resource_log.h"

namespace llmbench::harness {

// The pipes that a job writes to. Each is one series, however many processes have inherited it.
class PipeGauges {
 public:
  // Finds the pipes, and who writes and reads those that are filling.
  void survey(std::span<const pid_t> pids);
  void read(reports::ResourceLog& log);

 private:
  struct Writer {
    int fd = 0;
    int64_t written_bytes = 0;    // by the process, to anything
    int64_t suspected_bytes = 0;  // of the pipe's content
  };
  using Writers = std::map<pid_t, Writer>;

  struct Pipe {
    uint64_t number = 0;
    reports::ResourceSeries series{reports::Resource::pipe};
    Writers writers;
    int64_t surveyed_level = 0;
    int64_t unexplained_bytes = 0;  // of the last survey's growth
    int64_t level_when_readers_were_sought = 0;
  };

  static std::map<std::string, Writers> find_writers(std::span<const pid_t> pids);
  static void choose_writer(Pipe& pipe, Writers writers, int64_t new_growth);
  void name_readers();

  std::map<std::string, Pipe> pipes_;  // by their links in /proc/PID/fd
  uint64_t pipe_count_ = 0;
};

}  // namespace llmbench::harness
