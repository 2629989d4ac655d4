// Usage: campaign SEED FAULTY_RUNS HEALTHY_RUNS [FOLDER]
//
// Plants faults in the engine and checks each diagnosis. The run folders of wrong ones are copied
// into FOLDER. Exits 1 if there were any.
#include <csignal>
#include <iostream>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "tests/campaign/trials.h"
#include "tests/support/namespaces.h"
#include "tests/support/process.h"
#include "tests/support/sanitizer.h"

namespace llmbench::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

Finished run_scenario(const Trial& trial, const fs::path& out,
                      const std::vector<std::string>& more = {}) {
  std::vector<std::string> arguments{"run", LLMBENCH_SOURCE_DIR "/scenarios/" + trial.scenario,
                                     "--out", out};
  for (const auto* settings : {&trial.settings, &more}) {
    for (const std::string& setting : *settings)
      arguments.insert(arguments.end(), {"--set", setting});
  }
  return run_llmbench(arguments);
}

// Returns what llmbench printed to stderr.
std::string run_under_trace(const Trial& trial, const fs::path& out) {
  std::vector<std::string> argv{llmbench_program,  "trace", "--out",          out,     "--stall=1s",
                                "--on-fault=kill", "--",    llmbench_program, "serve", "--port=0"};
  argv.insert(argv.end(), trial.traced_server.begin(), trial.traced_server.end());
  Process trace(argv);
  std::string url;
  if (!eventually([&] {
        const std::string log = trace.err();
        const size_t start = log.find("http://");
        if (start != std::string::npos)
          url = log.substr(start, log.find_first_of(" ,\n", start) - start);
        return !url.empty();
      })) {
    return trace.err();
  }
  run_scenario(trial, out.parent_path() / "load", {fmt::format("server={{url: '{}'}}", url)});
  // A healthy server is left idle until it has been examined.
  const auto examinations = [&] {
    const std::string events = read_file(out / "events.jsonl");
    return events.rfind("stalled") + 1;
  };
  const size_t before = examinations();
  const bool settled = eventually([&] {
    return fs::exists(out / "report.json") || (trial.kind.empty() && examinations() > before);
  });
  if (!settled || trial.kind.empty()) trace.signal(SIGTERM);
  trace.wait();
  return trace.err();
}

enum class Score { right, tie, wrong };

Score score(const Trial& trial, const json& report) {
  const json& findings = report.at("findings");
  if (trial.kind.empty()) {
    // Under a sanitizer llmbench may not keep up with the load, and then rightly says so.
    const bool passed =
        report.at("verdict") == "pass" || (is_sanitized && report.at("verdict") == "inconclusive");
    return passed && findings.empty() ? Score::right : Score::wrong;
  }
  if (findings.empty() || findings[0].at("kind") != trial.kind) return Score::wrong;
  const json& finding = findings[0];
  const std::string detail = finding.value(
      "kernel", finding.value("resource", finding.value("/cause/kind"_json_pointer, "")));
  if (!trial.detail.empty() && detail != trial.detail) return Score::wrong;
  if (finding.at("culprits") == json(trial.culprits)) return Score::right;
  return trial.may_tie && finding.at("culprits").empty() ? Score::tie : Score::wrong;
}

Score try_one(const Trial& trial, const std::string& label, const fs::path& keep_in) {
  const TempDir scratch;
  const fs::path out = scratch / "run";
  std::string printed;
  if (trial.traced_server.empty()) {
    const Finished finished = run_scenario(trial, out);
    printed = finished.err + finished.out;
  } else {
    printed = run_under_trace(trial, out);
  }
  const std::string report = read_file(out / "report.json");
  const Score result = report.empty() ? Score::wrong : score(trial, json::parse(report));
  std::cout << fmt::format("{:<5}  {:<11}  {}\n",
                           std::array{"right", "tie", "WRONG"}.at(static_cast<size_t>(result)),
                           label, trial.name);
  if (result == Score::wrong) {
    std::cout << printed << '\n';
    if (!keep_in.empty() && fs::exists(out)) {
      fs::create_directories(keep_in);
      fs::copy(out, keep_in / label,
               fs::copy_options::recursive | fs::copy_options::overwrite_existing);
    }
  }
  std::cout.flush();
  return result;
}

// Null if it can be tried here.
const char* why_not(const Trial& trial) {
  if (is_sanitized && trial.detail == "rss") return "a sanitizer's own memory grows on every rank";
  return trial.kind == "shm_exhausted" ? why_no_shm_size() : nullptr;
}

// Returns the number that were wrong.
int try_all(const char* group, Trial (*make)(uint64_t, int), uint64_t seed, int count,
            const fs::path& keep_in) {
  std::map<Score, int> scores;
  for (int number = 0; number < count; ++number) {
    const Trial trial = make(seed, number);
    if (const char* reason = why_not(trial)) {
      std::cout << "skipped, since " << reason << ": " << trial.name << '\n';
    } else {
      ++scores[try_one(trial, fmt::format("{}-{}", group, number), keep_in)];
    }
  }
  if (count > 0) {
    std::cout << fmt::format("{} runs: {} right, {} ties on symmetric evidence, {} wrong\n", group,
                             scores[Score::right], scores[Score::tie], scores[Score::wrong]);
  }
  return scores[Score::wrong];
}

}  // namespace
}  // namespace llmbench::test

int main(int argc, char** argv) try {
  using namespace llmbench::test;
  if (argc < 4) throw std::runtime_error("usage: campaign SEED FAULTY_RUNS HEALTHY_RUNS [FOLDER]");
  const uint64_t seed = std::stoull(argv[1]);
  const std::filesystem::path keep_in = argc > 4 ? argv[4] : "";
  const int missed = try_all("faulty", faulty_trial, seed, std::stoi(argv[2]), keep_in);
  const int false_alarms = try_all("healthy", healthy_trial, seed, std::stoi(argv[3]), keep_in);
  return missed + false_alarms > 0 ? 1 : 0;
} catch (const std::exception& error) {
  std::cerr << "campaign: " << error.what() << '\n';
  return 2;
}
