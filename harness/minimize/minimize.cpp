#include "harness/minimize/minimize.h"

#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <iostream>
#include <vector>

#include <fmt/core.h>

#include "harness/minimize/document.h"
#include "harness/minimize/export.h"
#include "harness/minimize/observation.h"
#include "harness/minimize/search.h"
#include "harness/probe/clocks.h"
#include "harness/run/folder_claim.h"
#include "harness/run/run_scenario.h"
#include "harness/scenario/overrides.h"
#include "harness/scenario/yaml/encoding.h"
#include "harness/scenario/yaml/reader.h"
#include "harness/scenario/yaml/writer.h"
#include "reports/model/files.h"
#include "reports/model/wording.h"
#include "reports/readers/run_folder.h"

namespace llmbench::minimize {
namespace {

namespace fs = std::filesystem;
namespace yaml = harness::yaml;
using harness::now_ns;
using reports::Verdict;

constexpr const char* scratch_folder = "trials";
constexpr int most_failed_starts = 3;  // in a row

volatile std::sig_atomic_t interrupted = 0;

// A run leaves the process changed in two ways that the next run and its server must not inherit.
class ProcessState {
 public:
  ProcessState() : ignores_hangup_(std::signal(SIGHUP, SIG_IGN) == SIG_IGN) {
    getrlimit(RLIMIT_NOFILE, &descriptors_);
    restore();
  }

  void restore() const {
    setrlimit(RLIMIT_NOFILE, &descriptors_);
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
      if (number != SIGHUP || !ignores_hangup_) std::signal(number, [](int) { interrupted = 1; });
    }
  }

 private:
  bool ignores_hangup_;
  rlimit descriptors_{};
};

TreeNode read_tree(const gate::Contender& contender) {
  const fs::path& file = contender.file;
  if (!fs::is_regular_file(file))
    throw std::runtime_error(fmt::format("{}: save the scenario in a file first", file.string()));
  TreeNode root = yaml::read_document(yaml::decode_source(reports::read_file(file), file.string()));
  root.kind = TreeNode::Kind::map;
  harness::apply_overrides(contender.overrides, root);
  anchor_paths(root, {contender.scenario.folder.lexically_normal(), fs::current_path()});

  const std::string& name = contender.scenario.name;
  take(root, "name");
  root.entries.insert(root.entries.begin(),
                      {{"name"}, make_text(name.ends_with("-minimal") ? name : name + "-minimal")});
  return root;
}

// Making the scratch folder is what claims it, so two searches at once cannot share one.
fs::path claim_folder(const std::optional<fs::path>& chosen, const std::string& name) {
  const auto claims = [](const fs::path& folder) {
    fs::create_directories(folder);
    const auto is_there = [&](const char* entry) { return fs::exists(folder / entry); };
    return std::ranges::none_of(std::array{scenario_file, record_file, run_folder}, is_there) &&
           fs::create_directory(folder / scratch_folder);
  };
  if (!chosen) return harness::make_default_folder(name + "-minimize", claims);
  if (claims(*chosen)) return *chosen;
  throw std::runtime_error(
      fmt::format("{} already holds one of {}, {}, {}/ and {}/; remove them, or give another --out",
                  chosen->string(), scenario_file, record_file, run_folder, scratch_folder));
}

std::string why_unclear(const reports::Report& report) {
  if (!std::ranges::all_of(report.stages, &reports::StageResult::finished) || report.stages.empty())
    return "the load did not end, and no fault was found";
  const auto& errors = report.stages.back().errors;
  return "no request succeeded" +
         (errors.empty() ? "" : ": " + reports::printable(errors[0].message));
}

class Trials : public Oracle {
 public:
  Trials(const gate::Contender& contender, const Options& options)
      : original_(contender.scenario),
        options_(options),
        deadline_ns_(options.started_ns + options.budget.count()),
        document_(read_tree(contender), original_),
        folder_(claim_folder(options.folder, original_.name)),
        current_(folder_ / scratch_folder / "current"),
        last_hit_(folder_ / scratch_folder / "last-fault"),
        record_{.name = original_.name} {}

  Result minimize() {
    const Knowledge knowledge = search(document_.shape(), *this, options_.confirmations);
    if (record_.ending == Ending::running)
      record_.ending = knowledge.finished ? Ending::finished : Ending::out_of_time;
    if (interrupted != 0) record_.ending = Ending::interrupted;
    // With no fault to show, the last run is what there is to look at.
    if (!record_.symptom && fs::exists(current_)) fs::rename(current_, folder_ / run_folder);
    save(knowledge);
    fs::remove_all(folder_ / scratch_folder);
    return {record_, folder_};
  }

  Trial run(const Candidate& candidate) override {
    for (int failed_starts = 0; record_.ending == Ending::running;) {
      if (interrupted != 0 || now_ns() >= deadline_ns_) break;
      const int64_t start_ns = now_ns();
      TrialRecord& entry = record_.trials.emplace_back(describe(document_.shape(), candidate));
      const int64_t elapsed_s = (start_ns - options_.started_ns) / 1'000'000'000;
      std::cerr << fmt::format("{}:{:02}  trial {}: {} ... ", elapsed_s / 60, elapsed_s % 60,
                               record_.trials.size(), entry.load);
      std::optional<Trial> trial = attempt(candidate, entry);
      entry.seconds = static_cast<double>(now_ns() - start_ns) / 1e9;
      std::cerr << describe_outcome(entry) << '\n';
      if (trial) return *trial;
      if (++failed_starts == most_failed_starts) record_.ending = Ending::server_failed;
    }
    return {Outcome::stopped};
  }

  // Confirming the best may take a quarter of the budget.
  bool has_time_for(int trials) const override {
    return now_ns() + std::min(trials * last_hit_ns_, options_.budget.count() / 4) < deadline_ns_;
  }

  void keep(const Knowledge& knowledge) override {
    if (fs::exists(last_hit_)) {
      const fs::path kept = folder_ / run_folder;
      fs::remove_all(kept);
      fs::rename(last_hit_, kept);
    }
    record_.summary = last_summary_;
    save(knowledge);
  }

 private:
  // The trial is of the very text that would be saved, secrets apart.
  harness::Scenario scenario_for(const Candidate& candidate) const {
    harness::Scenario scenario = harness::parse_scenario(
        yaml::write_document(document_.write(candidate)), folder_ / scenario_file);
    if (auto* engine = std::get_if<harness::EngineServer>(&scenario.server.kind))
      engine->device = std::get<harness::EngineServer>(original_.server.kind).device;
    return scenario;
  }

  // A few users may take hours over what a thousand did in a minute.
  int64_t trial_deadline_ns() const {
    if (!record_.symptom) return deadline_ns_;
    return std::min(deadline_ns_,
                    now_ns() + std::max(options_.budget.count() / 4, 4 * longest_hit_ns_));
  }

  // Empty if the server did not start.
  std::optional<Trial> attempt(const Candidate& candidate, TrialRecord& entry) {
    const int64_t start_ns = now_ns();
    fs::remove_all(current_);
    std::optional<harness::Scenario> scenario;
    harness::RunResult result;
    try {
      scenario = scenario_for(candidate);
      result = harness::run_scenario(
          *scenario, options_.installation, current_,
          {.fresh_server = true, .quiet = true, .deadline_ns = trial_deadline_ns()});
    } catch (const std::runtime_error& error) {
      process_.restore();
      if (interrupted != 0) return Trial{Outcome::stopped};
      if (record_.trials.size() == 1) give_up(error.what());
      entry.outcome = Outcome::unclear;
      const std::string_view message = error.what();
      // What follows points into the trial's folder, which is not kept.
      const size_t end =
          std::min(message.find(" The end of "), message.find(" What was recorded "));
      entry.remark = reports::printable(message.substr(0, end));
      return scenario ? std::nullopt : std::optional(Trial{Outcome::unclear});
    }
    process_.restore();
    if (result.interrupted) interrupted = 1;
    if (result.timed_out && now_ns() < deadline_ns_) entry.outcome = Outcome::overran;
    if (interrupted != 0 || result.timed_out) return Trial{entry.outcome};

    const reports::Report& report = result.report;
    const bool has_finding = !report.findings.empty();
    const Places places = places_in(current_, report);
    if (has_finding && !record_.symptom) record_.symptom = symptom_of(report.findings[0], places);
    entry.outcome = has_finding ? judge(report, *record_.symptom, places) : judge_healthy(report);
    if (entry.outcome != Outcome::recurred) {
      if (has_finding) entry.remark = "another fault: " + describe(symptom_of(report.findings[0]));
      if (!has_finding && entry.outcome == Outcome::unclear) entry.remark = why_unclear(report);
      return Trial{entry.outcome};
    }

    last_hit_ns_ = now_ns() - start_ns;
    longest_hit_ns_ = std::max(longest_hit_ns_, last_hit_ns_);
    last_summary_ = report.findings[0].summary;
    gate::save_summaries(report, current_);
    fs::remove_all(last_hit_);
    fs::rename(current_, last_hit_);
    std::vector<std::string> notes;
    return Trial{Outcome::recurred, observe(reports::read_run(last_hit_, notes), report.findings[0],
                                            candidate.steps.size())};
  }

  // The message may point at the server's log, so that stays, and is all that does.
  [[noreturn]] void give_up(const std::string& message) const {
    std::cerr << "failed\n";
    if (!fs::exists(current_)) fs::remove(folder_ / scratch_folder);
    throw std::runtime_error(message);
  }

  std::string describe_outcome(const TrialRecord& entry) const {
    if (!entry.remark.empty()) return entry.remark;
    if (entry.outcome == Outcome::recurred) return describe(*record_.symptom);
    if (entry.outcome == Outcome::missed) return "no fault";
    return entry.outcome == Outcome::overran ? "too slow" : "stopped";
  }

  std::string sentence_without_a_fault(const Tally& tally) const {
    const std::string runs = reports::counted(tally.misses, "run");
    if (record_.verdict == Verdict::pass)
      return fmt::format("The scenario does not fault: no fault came in {}.", runs);
    const std::string reason = record_.ending == Ending::finished ? record_.trials.back().remark
                                                                  : why_unfinished(record_.ending);
    return fmt::format("Cannot tell whether the scenario faults: {}{}.",
                       tally.misses > 0 ? runs + " had no fault, and " : "", reason);
  }

  void save(const Knowledge& knowledge) {
    record_.tally = knowledge.tally;
    if (knowledge.tally.hits > 0) {
      record_.verdict = Verdict::fault;
      record_.conclusion = conclude(document_.shape(), knowledge);
      record_.sentence = write_sentence(document_.shape(), knowledge);
      reports::replace_file(folder_ / scenario_file,
                            render_scenario(record_, document_.write(knowledge.best)));
    } else {
      if (knowledge.tally.misses >= runs_to_acquit(options_.confirmations))
        record_.verdict = Verdict::pass;
      record_.sentence = sentence_without_a_fault(knowledge.tally);
    }
    reports::replace_file(folder_ / record_file, render_json(record_));
  }

  const harness::Scenario& original_;
  const Options& options_;
  int64_t deadline_ns_;
  ProcessState process_;
  Document document_;
  fs::path folder_;
  fs::path current_;
  fs::path last_hit_;
  Record record_;
  std::string last_summary_;
  int64_t last_hit_ns_ = 0;  // how long it took
  int64_t longest_hit_ns_ = 0;
};

}  // namespace

Result minimize_scenario(const gate::Contender& contender, const Options& options) {
  const auto* running = std::get_if<harness::RunningServer>(&contender.scenario.server.kind);
  if (running != nullptr && running->restart.empty()) {
    throw std::runtime_error(fmt::format(
        "{}: each trial needs a fresh server, and this one has only a url; give server.restart, a "
        "command that restarts it, or let llmbench start it with server.command",
        contender.file.string()));
  }
  return Trials(contender, options).minimize();
}

}  // namespace llmbench::minimize
