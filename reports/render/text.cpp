#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "reports/model/wording.h"
#include "reports/render/render.h"
#include "reports/render/table.h"

namespace llmbench::reports {
namespace {

using Row = std::vector<std::string>;

constexpr std::string_view indent = "  ";
constexpr size_t most_sides = 4;

// Three significant digits, and never an exponent.
std::string figure(double value) {
  if (value >= 99.95 && value < 1e18) return with_commas(std::llround(value));
  return fmt::format("{:.{}f}", value, value >= 9.995 ? 1 : 2);
}

std::string describe_load(const StagePlan& plan) {
  if (plan.concurrency) return counted(*plan.concurrency, "user");
  return fmt::format("{:g}/s", plan.rate_per_s.value_or(0));
}

std::string stage_table(const std::vector<StageResult>& stages) {
  std::vector<Row> rows{
      {"", "", "", "", "", "", "TTFT", "(ms)", "TPOT", "(ms)", "ITL", "(ms)", "E2E", "(ms)"},
      {"stage", "load", "ok", "failed", "req/s", "tok/s", "p50", "p99", "p50", "p99", "p50", "p99",
       "p50", "p99"}};
  std::string remarks;
  for (const StageResult& stage : stages) {
    const StageMetrics& metrics = stage.metrics;
    const size_t number = rows.size() - 1;
    Row& row = rows.emplace_back(
        Row{std::to_string(number), describe_load(stage.plan),
            with_commas(metrics.requests.completed), with_commas(metrics.requests.failed),
            figure(metrics.requests_per_s), figure(metrics.output_tokens_per_s)});
    for (const Distribution* samples :
         {&metrics.ttft_ms, &metrics.tpot_ms, &metrics.itl_ms, &metrics.e2e_ms}) {
      row.push_back(samples->count > 0 ? figure(samples->p50) : "-");
      row.push_back(samples->count > 0 ? figure(samples->p99) : "-");
    }
    if (metrics.requests.hung > 0) {
      remarks += fmt::format("{}stage {}: {} hung\n", indent, number,
                             counted(metrics.requests.hung, "request"));
    }
    for (const ErrorCount& error : stage.errors) {
      remarks += fmt::format("{}stage {}: {} failed: {}\n", indent, number,
                             counted(error.count, "request"), printable(error.message));
    }
  }
  return format_table(rows, "r", indent) + (remarks.empty() ? "" : "\n" + remarks);
}

// A line for each gate: that it held, or where it did not.
std::string gate_table(const std::vector<GateResult>& results) {
  std::vector<std::pair<std::string, std::vector<std::string>>> gates;
  for (const GateResult& result : results) {
    const Gate& gate = result.gate;
    const std::string text =
        fmt::format("{} {} {}", printable(gate.metric), symbol(gate.comparison), gate.limit);
    auto entry = std::ranges::find(gates, text, [](const auto& known) { return known.first; });
    if (entry == gates.end()) entry = gates.insert(entry, {text, {}});
    if (result.passed) continue;
    entry->second.push_back(fmt::format(
        "{} in stage {}", result.value ? fmt::format("{:.6g}", *result.value) : "no samples",
        result.stage + 1));
  }
  std::vector<Row> rows;
  rows.reserve(gates.size());
  for (const auto& [text, misses] : gates) {
    rows.push_back({"gate", text,
                    misses.empty() ? "held" : fmt::format("MISSED: {}", fmt::join(misses, ", "))});
  }
  return format_table(rows, "l", indent);
}

std::string call_cell(const Signature& call) {
  return fmt::format("{}  {}", trace::op_name(call.op), describe_arguments(call));
}

// The sides' calls next to each other, and under the last the stacks that made it.
std::string call_table(const Finding& finding) {
  const auto sides = std::span(finding.sides).first(std::min(finding.sides.size(), most_sides));
  std::vector<Row> rows{{"", "seq"}};
  for (const Side& side : sides) rows[0].push_back(name_ranks(side.ranks));
  for (const AgreedCall& agreed : finding.lead_up) {
    Row& row = rows.emplace_back(Row{"", with_commas(agreed.seq), call_cell(agreed.call)});
    for (const Side& side : sides.subspan(1)) row.emplace_back(side.call ? "same" : "");
  }
  const size_t marked = rows.size();
  rows.push_back({">", with_commas(*finding.seq)});
  for (size_t column = 0; column < sides.size(); ++column) {
    const Side& side = sides[column];
    rows[marked].push_back(side.call ? call_cell(*side.call) : "not called");
    const Frame* site = side.call ? call_site(side.stack, side.call->op) : nullptr;
    if (site == nullptr) continue;
    std::vector<const Frame*> frames = callers_of(side.stack, *site);
    frames.insert(frames.begin(), site);
    for (size_t row = marked + 1; const Frame* frame : frames) {
      if (row == rows.size()) rows.emplace_back(sides.size() + 2);
      rows[row++][column + 2] =
          (frame == site ? "in " : "from ") + printable(describe_frame(*frame));
    }
  }
  return format_table(rows, "lrl", indent);
}

std::string finding_text(const Finding& finding) {
  std::string text = fmt::format("fault: {}", name_of(finding.kind));
  if (finding.seq) {
    text += fmt::format(" at {} {}", finding.is_about_transfer() ? "transfer" : "collective",
                        with_commas(*finding.seq));
  }
  if (finding.communicator) {
    text += fmt::format(" {} communicator {} ({})", finding.seq ? "of" : "on",
                        *finding.communicator, counted(finding.communicator_size, "rank"));
  }
  text += "\n\n" + wrap(printable(finding.summary), indent);
  if (finding.seq && !finding.sides.empty()) text += '\n' + call_table(finding);
  if (!finding.evidence.empty()) text += '\n';
  for (const std::string& line : finding.evidence) text += wrap(printable(line), indent);
  if (!finding.advice.empty()) text += '\n' + wrap("Next: " + printable(finding.advice), indent);
  return text;
}

std::string rank_summary(const std::vector<RankSummary>& ranks) {
  uint64_t collectives = 0;
  for (const RankSummary& rank : ranks) collectives += rank.collectives;
  if (collectives == 0) return "";
  return fmt::format("{}traced {} on {}\n", indent, counted(collectives, "collective call"),
                     counted(ranks.size(), "rank"));
}

}  // namespace

std::string render_text(const Report& report) {
  std::vector<std::string> sections;
  if (const auto& manifest = report.manifest) {
    sections.push_back(printable(manifest->name + ": " + manifest->server) + '\n');
  }
  if (!report.stages.empty()) sections.push_back(stage_table(report.stages));
  std::string checks = gate_table(report.gates);
  checks += rank_summary(report.ranks);
  for (const std::string& note : report.notes) checks += wrap("note: " + printable(note), indent);
  if (!checks.empty()) sections.push_back(checks);

  for (const Finding& finding : report.findings) sections.push_back(finding_text(finding));
  if (report.findings.empty()) sections.push_back(fmt::format("{}\n", name_of(report.verdict)));
  return fmt::format("{}", fmt::join(sections, "\n"));
}

}  // namespace llmbench::reports
