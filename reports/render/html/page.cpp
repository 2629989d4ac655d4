#include "reports/render/html/page.h"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "reports/model/log_secrets.h"
#include "reports/model/wording.h"
#include "reports/render/html/sections.h"
#include "reports/render/plain_text.h"
#include "reports/render/render.h"

namespace llmbench::reports {
namespace html {
namespace {

constexpr size_t most_findings = 8;
constexpr size_t most_logs = 16;
constexpr size_t most_open_logs = 2;

std::string subject_of(const Evidence& evidence) {
  if (evidence.run) {
    const Manifest& manifest = evidence.run->manifest;
    return fmt::format("{} · {} · {}", manifest.name, manifest.server, manifest.started_at);
  }
  const int ranks = std::max(static_cast<int>(evidence.ranks.size()),
                             evidence.postmortem ? evidence.postmortem->world_size : 0);
  return (evidence.postmortem ? "postmortem" : "traces") +
         (ranks > 0 ? " of " + counted(ranks, "rank") : "");
}

std::string describe_missed_gates(const Report& report) {
  RequestCounts counts;
  for (const StageResult& stage : report.stages) {
    counts.sent += stage.metrics.requests.sent;
    counts.failed += stage.metrics.requests.failed;
  }
  if (counts.failed == 0) return "A gate was missed";
  if (counts.failed == counts.sent) return "Every request failed";
  return fmt::format("A gate was missed, and {} failed", counted(counts.failed, "request"));
}

std::string verdict_in_words(const Evidence& evidence, const Report& report) {
  if (!report.findings.empty()) return headline_of(report.findings[0]);
  if (evidence.ended_by(Ending::never_ready)) return "The server never became ready";
  if (report.verdict == Verdict::regression) return describe_missed_gates(report);
  if (report.verdict == Verdict::inconclusive) {
    return evidence.under_load() && evidence.ended_by(Ending::interrupted)
               ? "The run was interrupted"
               : "The evidence does not settle it";
  }
  return report.gates.empty() ? "No fault was found" : "No fault was found, and the gates held";
}

std::string describe_work(const Report& report) {
  RequestCounts counts;
  const StageResult* fastest = nullptr;
  for (const StageResult& stage : report.stages) {
    counts.sent += stage.metrics.requests.sent;
    counts.completed += stage.metrics.requests.completed;
    if (stage.plan.role == StageRole::measured &&
        stage.metrics.output_tokens_per_s >
            (fastest != nullptr ? fastest->metrics.output_tokens_per_s : 0))
      fastest = &stage;
  }
  std::string text;
  if (counts.sent > 0) {
    text = fmt::format("{} of {} completed. ", with_commas(counts.completed),
                       counted(counts.sent, "request"));
  }
  if (fastest != nullptr) {
    const StageMetrics& metrics = fastest->metrics;
    const bool streams = metrics.ttft_ms.count > 0;
    text += fmt::format("Throughput {} {} tokens/s at {}, where 99% of requests {} within {} ms. ",
                        report.stages.size() > 1 ? "peaked at" : "was",
                        figure(metrics.output_tokens_per_s), describe_load(fastest->plan),
                        streams ? "had their first token" : "ended",
                        figure((streams ? metrics.ttft_ms : metrics.e2e_ms).p99));
  }
  uint64_t calls = 0;
  for (const RankSummary& rank : report.ranks) calls += rank.collectives;
  if (calls == 0) return text;
  return text + fmt::format("{} made {}.", counted(report.ranks.size(), "rank"),
                            counted(calls, "collective call"));
}

Html gate_list(const Report& report, bool only_missed) {
  Rows rows = gate_rows(report);
  if (only_missed) std::erase_if(rows, [](const auto& row) { return row[2] == "held"; });
  if (rows.empty()) return {};
  const Listing listing = list_some(rows.size(), 100, "gate", [&](size_t at) {
    const std::string& result = rows[at][2];
    const bool held = result == "held";
    return markup("<li>{} <code>{}</code> {}</li>\n",
                  held ? badge(Verdict::pass, "held") : badge(Verdict::regression, "missed"),
                  rows[at][1], held ? "" : "with" + result.substr(result.find(' ')));
  });
  return markup(R"(<ul class="gates">{}</ul>{})", listing.items, listing.remark);
}

Html summary_of(const Report& report) {
  if (!report.findings.empty()) return account_of(report.findings[0]);
  Html summary;
  if (report.verdict == Verdict::regression) {
    summary += gate_list(report, true);
    const auto failing = std::ranges::find_if(
        report.stages, [](const StageResult& stage) { return !stage.errors.empty(); });
    if (failing != report.stages.end())
      summary += markup("<p>Requests failed with: <code>{}</code></p>", failing->errors[0].message);
  }
  if (report.verdict == Verdict::inconclusive) summary += bullets(all_notes(report));
  const std::string work = describe_work(report);
  return work.empty() ? summary : summary += markup(R"(<p class="lead">{}</p>)", work);
}

Html other_findings(const Report& report) {
  if (report.findings.size() < 2) return {};
  const auto others = std::span(report.findings).subspan(1);
  const Listing listing = list_some(others.size(), most_findings, "finding", [&](size_t at) {
    return markup("<article><h3>{}</h3>{}</article>", headline_of(others[at]),
                  account_of(others[at]));
  });
  return markup("{}{}", listing.items, listing.remark);
}

Html log_ends(const Evidence& evidence, const Report& report) {
  std::vector<const LogTail*> logs;
  for (const LogTail& log : evidence.log_tails) {
    if (!log.lines.empty()) logs.push_back(&log);
  }
  const Listing listing = list_some(logs.size(), most_logs, "log", [&](size_t at) {
    const LogTail& log = *logs[at];
    std::vector<std::string> lines = log.lines;
    for (std::string& line : lines) line = without_secrets(line);
    return folded(markup("<code>{}</code>, last {}", log.file, counted(log.lines.size(), "line")),
                  markup(R"(<div class="tail">{}</div>)", preformatted(lines)),
                  report.verdict != Verdict::pass && at < most_open_logs);
  });
  return markup("{}{}", listing.items, listing.remark);
}

// As a shell would take it.
Html titled(const char* title, const Html& body) {
  return body.empty() ? body : markup("<div><h3>{}</h3>{}</div>\n", title, body);
}

Html facts(const char* title, const std::map<std::string, std::string>& values) {
  Rows rows;
  rows.reserve(values.size());
  for (const auto& [name, value] : values) rows.push_back({name, value});
  return titled(title, definitions(rows));
}

Html machines(const Report& report) {
  std::map<std::string, std::vector<int>> hosts;
  for (const RankSummary& rank : report.ranks) {
    if (!rank.host.empty()) hosts[rank.host].push_back(rank.rank);
  }
  Rows rows;
  rows.reserve(hosts.size());
  for (const auto& [host, ranks] : hosts) rows.push_back({host, name_ranks(ranks)});
  return rows.size() > 8 ? folded(counted(rows.size(), "machine"), definitions(rows))
                         : definitions(rows);
}

Html how_to_repeat(const Evidence& evidence, const Report& report) {
  Html body;
  Html details;
  if (evidence.run) {
    const Provenance& provenance = evidence.run->manifest.provenance;
    body += titled("Scenario", preformatted(evidence.run->scenario));
    body += titled("Command", preformatted(shell_line(provenance.command)));
    details = markup("{}{}{}", facts("Versions", provenance.versions),
                     facts("Hardware", provenance.hardware),
                     facts("NCCL and other settings", provenance.settings));
  }
  details += titled("Machines", machines(report));
  return details.empty() ? body : body += markup(R"(<div class="grid">{}</div>)", details);
}

// A leak is told by its charts, and calls that are under way in a healthy job say nothing.
void add_scene(const Evidence& evidence, const Report& report, const CallIndex& index,
               std::vector<Section>& sections) {
  const auto fault = std::ranges::find_if(report.findings, [](auto& one) { return !one.leak; });
  const Finding* finding = fault != report.findings.end() ? &*fault : nullptr;
  const bool may_hang =
      report.verdict == Verdict::inconclusive && (evidence.stalled() || !evidence.under_load());
  if (finding == nullptr && !may_hang && !evidence.snapshot) return;
  const WaitGraph graph(evidence, index);
  Scene scene{evidence, index, graph, finding};
  if (finding != nullptr) scene.culprits = finding->culprits;
  std::ranges::sort(scene.culprits);
  if (finding != nullptr || may_hang) {
    sections.push_back({"Calls side by side", calls_side_by_side(scene)});
    sections.push_back({"Timeline", timeline(scene)});
    sections.push_back({"Who waits for whom", who_waits(scene)});
  }
  sections.push_back({"Stacks", merged_stacks(scene)});
}

}  // namespace
}  // namespace html

html::Document make_page(const Evidence& evidence, const Report& report) {
  using namespace html;
  const CallIndex index(evidence);
  std::vector<Section> sections;
  const auto add = [&](const char* title, Html body) {
    sections.push_back({title, std::move(body)});
  };
  const bool leaks_first = !report.findings.empty() && report.findings[0].leak;
  if (leaks_first) add("The leak", leak_charts(evidence, report));
  add_scene(evidence, report, index, sections);
  add("Also found", other_findings(report));
  if (!leaks_first) add("The leak", leak_charts(evidence, report));
  add("Sources", quotations(report));
  const bool ran_well = report.verdict == Verdict::pass || report.verdict == Verdict::regression;
  if (!ran_well) add("End of the logs", log_ends(evidence, report));
  if (report.verdict != Verdict::inconclusive) add("Notes", bullets(all_notes(report)));

  add("Stages", stage_figures(report));
  add("Gates", gate_list(report, false));
  add("Latency against throughput", latency_against_throughput(report));
  if (evidence.run) {
    add("Latency distributions", latency_distributions(*evidence.run, report));
    add("Over time", load_over_time(*evidence.run));
  }
  add("Collectives", time_in_collectives(evidence, index));
  add("Resources", resource_charts(evidence));
  if (ran_well) add("End of the logs", log_ends(evidence, report));
  add(evidence.run ? "To repeat it" : "The job", how_to_repeat(evidence, report));
  return {report.verdict, subject_of(evidence), verdict_in_words(evidence, report),
          summary_of(report), std::move(sections)};
}

std::string render_html(const Evidence& evidence, const Report& report) {
  return html::render(make_page(evidence, report));
}

}  // namespace llmbench::reports
