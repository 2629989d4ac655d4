#pragma once

#include <optional>
#include <sstream>

#include <fmt/core.h>

#include "reports/trace/reader.h"
#include "tests/end_to_end/run_folder.h"

namespace llmbench::test {

inline const std::string concurrency = LLMBENCH_SOURCE_DIR "/scenarios/concurrency.yaml";

// The line of source that a report points at. ccache can make its path relative to the build.
inline std::string source_at(const nlohmann::json& site) {
  std::istringstream source(read_file(build_dir / site.at("file").get<std::string>()));
  std::string line;
  for (int number = 0; number < site.at("line"); ++number) std::getline(source, line);
  return line;
}

class RunCommand : public WithRunFolder {
 protected:
  std::vector<std::string> command(const std::string& scenario,
                                   const std::vector<std::string>& settings) const {
    std::vector<std::string> argv{llmbench_program, "run", scenario, "--out", out};
    for (const std::string& setting : settings) argv.insert(argv.end(), {"--set", setting});
    return argv;
  }

  Finished run(const std::string& scenario, const std::vector<std::string>& settings = {}) const {
    return run_program(command(scenario, settings));
  }

  Finished run_text(const std::string& yaml) const {
    return run(scratch.write("scenario.yaml", yaml));
  }

  // A long run on three ranks, and a wait until it is under way. Returns their pids, by rank.
  std::vector<pid_t> start_long_run(const std::string& stall = "30s") {
    running.emplace(command(concurrency, {"server.engine.tp=3", "watchdog.stall=" + stall,
                                          "stages=[{concurrency: 4, duration: 200s}]"}));
    EXPECT_TRUE(eventually([&] { return !read_file(out / "requests.jsonl").empty(); }));
    std::vector<pid_t> pids(3);
    for (const std::filesystem::path& file : trace::list_traces(out / "traces")) {
      const trace::Reader trace(file);
      pids.at(trace.communicators().begin()->second.rank) = trace.header().pid;
    }
    return pids;
  }

  std::optional<Process> running;
};

}  // namespace llmbench::test
