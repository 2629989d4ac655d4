#include "harness/gate/stored_runs.h"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "harness/gate/tolerances.h"
#include "harness/scenario/yaml/encoding.h"
#include "reports/diagnose/diagnose.h"
#include "reports/model/files.h"
#include "reports/model/json.h"
#include "reports/model/wording.h"
#include "reports/readers/inputs.h"
#include "reports/readers/run_folder.h"
#include "reports/render/render.h"
#include "reports/trace/other_version.h"

namespace llmbench::gate {
namespace {

namespace fs = std::filesystem;
namespace files = reports::run_folder;
using reports::Json;

constexpr const char* pairing_file = "pair.json";
constexpr std::string_view report_format = "llmbench-report";
constexpr int newest_version = 1;
constexpr int deepest_folder = 32;

const Json& list_in(const Json& object, const char* key) {
  static const Json none = Json::array();
  return object.contains(key) ? object.at(key) : none;
}

double amount_in(const Json& value, const std::string& name) {
  if (!value.is_number() || value < 0 || value > 1e18)
    throw std::runtime_error(fmt::format("{} is not a number of 0 or more", name));
  return value;
}

Verdict read_verdict(const std::string& name) {
  for (const Verdict verdict :
       {Verdict::pass, Verdict::regression, Verdict::fault, Verdict::inconclusive}) {
    if (name_of(verdict) == name) return verdict;
  }
  throw std::runtime_error(fmt::format("unknown verdict \"{}\"", name));
}

std::map<std::string, double> read_metrics(const Json& stage) {
  std::map<std::string, double> metrics;
  for (const reports::Metric& metric : reports::list_metrics({})) {
    std::string path = "/" + metric.name;
    std::ranges::replace(path, '.', '/');
    if (const Json::json_pointer pointer(path); stage.contains(pointer))
      metrics[metric.name] = amount_in(stage.at(pointer), metric.name);
  }
  if (metrics.contains("requests.completed") && metrics.contains("requests.failed")) {
    const double completed = metrics["requests.completed"];
    if (const double ended = completed + metrics["requests.failed"]; ended > 0)
      metrics[success_metric] = completed / ended;
  }
  return metrics;
}

// A search that found no load to meet its gates has found zero.
StageSummary read_search(const Json& report, const Json& trial) {
  const bool of_rate = trial.contains("rate");
  const char* key = of_rate ? "rate" : "concurrency";
  StageSummary summary{.load = "search"};
  for (const Json& search : list_in(report, "searches")) {
    if (search.at("source") != trial.at("source")) continue;
    summary.at_upper_bound = search.value("at_upper_bound", false);
    summary.metrics[of_rate ? search_rate_metric : search_concurrency_metric] =
        amount_in(search.value(key, Json(0)), key);
  }
  return summary;
}

// A search takes one number, however many trials it made.
std::vector<StageSummary> read_stages(const Json& report) {
  std::vector<StageSummary> summaries;
  std::set<int> searches;
  int number = 0;
  for (const Json& stage : report.at("stages")) {
    const std::string role = stage.value("role", "measured");
    if (role == "trial" && !searches.insert(stage.at("source").get<int>()).second) continue;
    ++number;
    if (role == "warmup") continue;
    StageSummary& summary = summaries.emplace_back(
        role == "trial" ? read_search(report, stage)
                        : StageSummary{.load = stage.value("load", ""),
                                       .is_open_loop = stage.contains("rate"),
                                       .metrics = read_metrics(stage)});
    summary.is_barren = role != "trial" && stage.value("output_tokens", 0.0) == 0;
    summary.label = fmt::format("{} ({})", number, stage.value("name", summary.load));
  }
  return summaries;
}

std::string describe_trouble(const Json& report, Verdict verdict) {
  if (const Json& findings = list_in(report, "findings"); !findings.empty()) {
    return fmt::format("{}. {}", findings.at(0).value("kind", "fault"),
                       findings.at(0).value("summary", ""));
  }
  if (verdict == Verdict::regression) {
    for (const Json& gate : list_in(report, "gates")) {
      const size_t stage = gate.at("stage");
      if (gate.value("passed", true) || !gate.contains("value") ||
          report.at("stages").at(stage).value("role", "") == "trial")
        continue;
      return fmt::format("{}, but it was {:.6g} in stage {}.", gate.value("gate", ""),
                         gate.value("value", 0.0), stage + 1);
    }
    return "no load met them.";
  }
  const Json& notes = list_in(report, "notes");  // doubts come last
  return notes.empty() ? "it gives no reason." : notes.back().get<std::string>();
}

// The same for a copy that a tool has reformatted, with its keys sorted or 1.0 written as 1.
size_t identity_of(const Json& value) {
  if (value.is_number()) return std::hash<double>()(value);
  if (!value.is_structured()) return std::hash<std::string>()(reports::to_text(value));
  size_t sum = 0;
  for (const auto& item : value.items())
    sum += std::hash<std::string>()(item.key() + ' ' + std::to_string(identity_of(item.value())));
  return sum;
}

bool went_to_its_end(const Json& stages, const RunSummary& run) {
  const auto is_whole = [](const Json& stage) { return stage.value("finished", true); };
  if (run.verdict == Verdict::fault || !std::all_of(stages.begin(), stages.end(), is_whole))
    return false;
  if (run.verdict != Verdict::inconclusive) return true;
  if (stages.empty()) return false;
  const std::string next = fmt::format("stages.{}.", stages.back().value("source", 0) + int64_t{1});
  return std::ranges::none_of(run.setup,
                              [&](auto& entry) { return entry.first.starts_with(next); });
}

RunSummary read_run(const Json& report, const std::string& place) {
  RunSummary run{.place = place,
                 .identity = identity_of(report),
                 .name = report.value("name", ""),
                 .server = report.value("server", ""),
                 .verdict = read_verdict(report.at("verdict")),
                 .setup = report.value("setup", Setup()),
                 .stages = read_stages(report)};
  if (!list_in(report, "findings").empty()) run.verdict = Verdict::fault;
  run.trouble = describe_trouble(report, run.verdict);
  run.finished = went_to_its_end(report.at("stages"), run);
  if (report.contains("step")) {
    const Json& step = report.at("step");
    run.step.emplace().steps = step.value("steps", 0);
    for (const auto& [operation, count] : step.at("collectives").items())
      run.step->collectives[operation] = static_cast<int64_t>(amount_in(count, operation));
  }
  return run;
}

template <typename Read>
auto naming(const std::string& place, Read read) {
  try {
    return read();
  } catch (const std::exception& error) {
    std::string_view cause = error.what();
    if (cause.starts_with("[json.")) cause.remove_prefix(cause.find(' ') + 1);
    throw std::runtime_error(reports::printable(fmt::format("{}: {}", place, cause)));
  }
}

// In any of Unicode's encodings.
bool holds_a_report(const fs::path& file) {
  std::string text = reports::read_file(file);
  std::erase(text, '\0');
  return text.find(fmt::format("\"{}\"", report_format)) != std::string::npos;
}

// An empty or unreadable file may be a report that was lost.
bool may_be_a_report(const fs::path& file) {
  return file.extension() == ".json" && (holds_a_report(file) || reports::read_file(file).empty());
}

// PowerShell's > writes UTF-16.
Json parse_any_encoding(std::string_view bytes) {
  if (bytes.substr(0, 4).find('\0') == std::string_view::npos) return reports::parse_json(bytes);
  return reports::parse_json(harness::yaml::decode_source(bytes, "the text")->text);
}

Runs read_report(std::string_view text, const fs::path& place, const fs::path& folder) {
  Runs runs = parse_runs(text, place);
  const fs::path file = folder / pairing_file;
  if (runs.size() != 1 || !fs::exists(file)) return runs;
  runs[0].pairing = naming(file, [&] {
    const Json pairing = reports::parse_json(reports::read_file(file));
    return Pairing{pairing.at("series"), pairing.at("pair"), pairing.at("pairs")};
  });
  return runs;
}

void collect(const fs::path& path, int depth, Runs& runs) {
  const auto add = [&](Runs more) { std::ranges::move(more, std::back_inserter(runs)); };
  if (!fs::is_directory(path))
    return add(read_report(reports::read_file(path), path, path.parent_path()));
  if (fs::exists(path / files::report)) {
    add(read_report(reports::read_file(path / files::report), path, path));
  } else if (fs::exists(path / files::manifest)) {
    // llmbench was killed before it could report, perhaps because the server hung.
    const reports::Report report = reports::diagnose(reports::read_evidence({&path, 1}));
    add(read_report(reports::render_json(report), path, path));
  }
  if (fs::exists(path / files::manifest) || depth == deepest_folder) return;
  for (const fs::path& entry : std::set<fs::path>(fs::directory_iterator(path), {})) {
    if (entry.filename().string().starts_with('.') || entry.filename() == files::report) continue;
    const bool leads_back = fs::is_symlink(entry) && fs::exists(entry) &&
                            !fs::relative(path, entry).string().starts_with("..");
    if (fs::is_directory(entry) ? !leads_back : may_be_a_report(entry))
      collect(entry, depth + 1, runs);
  }
}

}  // namespace

Runs parse_runs(std::string_view report_json, const std::string& place) {
  return naming(place, [&] {
    if (report_json.empty()) throw std::runtime_error("the report is empty, or cannot be read");
    const Json report = parse_any_encoding(report_json);
    if (!report.is_object() || report.value("format", "") != report_format)
      throw std::runtime_error("not a report.json of llmbench");
    if (const int version = report.at("version"); version > newest_version)
      throw std::runtime_error(trace::describe_other_version("report", version, newest_version));
    if (!report.contains("repeat")) return Runs{read_run(report, place)};
    Runs runs;
    for (const Json& run : report.at("repeat").at("runs"))
      runs.push_back(read_run(run, fmt::format("{}, run {}", place, runs.size() + 1)));
    if (runs.empty()) throw std::runtime_error("its repeat has no runs");
    const int made = static_cast<int>(runs.size());
    const int planned = std::max(made, report.at("repeat").value("planned", made));
    for (RunSummary& run : runs) run.repeats_not_made = planned - made;
    return runs;
  });
}

Runs read_runs(std::span<const fs::path> paths) {
  Runs runs;
  for (const fs::path& path : paths) {
    if (!fs::exists(path))
      throw std::runtime_error(fmt::format("{}: no such file or folder", path.string()));
    const size_t known = runs.size();
    collect(path, 0, runs);
    if (runs.size() == known)
      throw std::runtime_error(fmt::format("{}: there is no report.json in it", path.string()));
  }
  Runs distinct;
  std::set<size_t> seen;
  for (RunSummary& run : runs) {
    if (seen.insert(run.identity).second) distinct.push_back(std::move(run));
  }
  return distinct;
}

void write_pairing(const fs::path& folder, const Pairing& pairing) {
  const Json json{{"series", pairing.series}, {"pair", pairing.pair}, {"pairs", pairing.pairs}};
  fs::create_directories(folder);
  reports::replace_file(folder / pairing_file, reports::to_text(json));
}

int planned_repeats(const fs::path& folder) {
  const fs::path file = folder / files::report;
  if (!fs::exists(file) || fs::exists(folder / files::manifest)) return 0;
  return naming(file, [&] {
    return reports::parse_json(reports::read_file(file))
        .value(Json::json_pointer("/repeat/planned"), 0);
  });
}

bool is_scenario_file(const fs::path& path) {
  return fs::is_regular_file(path) && path.extension() != ".json" && !holds_a_report(path);
}

}  // namespace llmbench::gate
