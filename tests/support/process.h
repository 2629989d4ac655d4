#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/files.h"

namespace llmbench::test {

inline const std::filesystem::path build_dir = LLMBENCH_BUILD_DIR;
inline const std::filesystem::path library_dir = build_dir / "lib" / "llmbench";
inline const std::string llmbench_program = build_dir / "bin" / "llmbench";

// Polls until the condition holds. False after a minute, which no healthy test comes near.
[[nodiscard]] bool eventually(const std::function<bool()>& condition);

bool is_running(pid_t pid);

// A child with its output captured. It is killed, with its process group, when the object goes.
class Process {
 public:
  using Environment = std::map<std::string, std::string>;

  explicit Process(const std::vector<std::string>& argv, const Environment& added = {},
                   const std::string& input = "");
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  pid_t pid() const { return pid_; }
  void signal(int number) const;
  // The exit code, or 128 plus the signal.
  int wait();

  std::string out() const { return read_file(streams_ / "out"); }
  std::string err() const { return read_file(streams_ / "err"); }

 private:
  TempDir streams_;
  pid_t pid_ = 0;
  std::optional<int> code_;
};

struct Finished {
  int code;
  std::string out;
  std::string err;
};

Finished run_program(const std::vector<std::string>& argv, const Process::Environment& added = {});
Finished run_llmbench(std::vector<std::string> arguments);

}  // namespace llmbench::test
