#include "reports/model/json.h"

#include <cmath>

#include <fmt/core.h>

#include "reports/model/wording.h"
#include "reports/render/json_parts.h"
#include "reports/render/render.h"

namespace llmbench::reports {
namespace {

constexpr int format_version = 1;

Json side_to_json(const Side& side) {
  Json json{{"ranks", side.ranks}};
  if (!side.call) return json;
  json.update(signature_to_json(*side.call));
  if (!side.range.empty()) json["range"] = side.range;
  json.update(stack_to_json(side.stack, side.call->op));
  return json;
}

Json cause_to_json(const Cause& cause) {
  Json json{{"kind", name_of(cause.kind)}};
  put_optional(json, "pid", cause.pid);
  put_optional(json, "thread", cause.thread);
  put_optional(json, "signal", cause.signal);
  if (const Frame* site = own_frame(cause.stack)) json["site"] = frame_to_json(*site);
  for (const Frame& frame : cause.stack) json["stack"].push_back(frame_to_json(frame));
  return json;
}

Json leak_to_json(const Leak& leak) {
  Json json{{"resource", name_of(leak.resource)}, {"per_request", leak.per_request}};
  put_optional(json, "exhausted_at_request", leak.exhausted_at_request);
  put_optional(json, "pid", leak.pid);
  const trace::Op allocation =
      leak.resource == Resource::communicators ? trace::Op::comm_init_rank : trace::Op::mem_alloc;
  json.update(stack_to_json(leak.site, allocation));
  return json;
}

Json shortage_to_json(const SharedMemoryShortage& shortage) {
  Json json{{"capacity_bytes", shortage.capacity_bytes}, {"free_bytes", shortage.free_bytes}};
  put_optional(json, "needed_bytes", shortage.needed_bytes);
  json["shm_size"] = shortage.shm_size;
  return json;
}

Json trigger_to_json(const Trigger& trigger) {
  Json json{{"params", Json::object()}};
  for (const auto& [name, text] : trigger.parameters) {
    const bool plain = text.find_first_of("[{") != 0 && Json::accept(text);
    json["params"][name] = plain ? Json::parse(text) : Json(text);
  }
  if (trigger.concurrency) {
    json["concurrency"] = *trigger.concurrency;
    json["concurrency_passed"] = trigger.concurrency_passed;
  }
  return json;
}

Json finding_to_json(const Finding& finding) {
  Json json{{"kind", name_of(finding.kind)},
            {"summary", finding.summary},
            {"culprits", finding.culprits},
            {"involved", finding.involved}};
  if (finding.communicator) json["communicator"] = std::to_string(*finding.communicator);
  if (finding.seq) json["seq"] = *finding.seq;
  if (finding.cause) json["cause"] = cause_to_json(*finding.cause);
  if (!finding.kernel.empty()) json["kernel"] = finding.kernel;
  if (finding.leak) json.update(leak_to_json(*finding.leak));
  if (finding.shm) json["shm"] = shortage_to_json(*finding.shm);
  if (finding.trigger) json["trigger"] = trigger_to_json(*finding.trigger);

  // The text report shows the calls as a table; here they lead the evidence as sentences.
  Json evidence = Json::array();
  for (const Side& side : finding.sides) {
    json["calls"].push_back(side_to_json(side));
    if (!side.call) continue;
    const Frame* site = call_site(side.stack, side.call->op);
    evidence.push_back(fmt::format("{} called {}{}.", capitalized(name_ranks(side.ranks)),
                                   describe_call(*side.call),
                                   site != nullptr ? " in " + describe_frame(*site) : ""));
  }
  for (const std::string& line : finding.evidence) evidence.push_back(line);
  if (!finding.requests_in_flight.empty()) json["requests_in_flight"] = finding.requests_in_flight;
  json["evidence"] = evidence;
  json["advice"] = capitalized(finding.advice);
  return json;
}

Json stage_to_json(const StageResult& stage) {
  Json json = Json::object();
  if (stage.plan.concurrency) json["concurrency"] = *stage.plan.concurrency;
  if (stage.plan.rate_per_s) json["rate"] = *stage.plan.rate_per_s;
  json["finished"] = stage.finished;
  for (const auto& [name, value] : list_metrics(stage.metrics)) {
    const size_t dot = name.find('.');
    Json& entry = json[name.substr(0, dot)];
    if (entry.is_null() && dot != std::string::npos) entry = Json::object();
    if (!value) continue;
    const bool is_count = name.starts_with("requests.") || name == "output_tokens";
    (dot == std::string::npos ? entry : entry[name.substr(dot + 1)]) =
        is_count ? Json(std::llround(*value)) : Json(*value);
  }
  for (const ErrorCount& error : stage.errors) {
    json["errors"].push_back({{"message", error.message}, {"count", error.count}});
  }
  return json;
}

Json gate_to_json(const GateResult& result) {
  const Gate& gate = result.gate;
  Json json{{"gate", fmt::format("{} {} {}", gate.metric, symbol(gate.comparison), gate.limit)},
            {"stage", result.stage},
            {"passed", result.passed}};
  if (result.value) json["value"] = *result.value;
  return json;
}

Json rank_to_json(const RankSummary& rank) {
  return {{"rank", rank.rank},
          {"host", rank.host},
          {"pid", rank.pid},
          {"collectives", rank.collectives}};
}

template <typename T>
Json each_to_json(const std::vector<T>& items, Json (*convert)(const T&)) {
  Json list = Json::array();
  for (const T& item : items) list.push_back(convert(item));
  return list;
}

}  // namespace

std::string render_json(const Report& report) {
  Json json{{"format", "llmbench-report"},
            {"version", format_version},
            {"verdict", name_of(report.verdict)}};
  if (const auto& manifest = report.manifest) {
    json["name"] = manifest->name;
    json["server"] = manifest->server;
    json["started_at"] = manifest->started_at;
  }
  json["findings"] = each_to_json(report.findings, finding_to_json);
  json["notes"] = report.notes;
  json["ranks"] = each_to_json(report.ranks, rank_to_json);
  json["stages"] = each_to_json(report.stages, stage_to_json);
  json["gates"] = each_to_json(report.gates, gate_to_json);
  return to_text(json, 2);
}

}  // namespace llmbench::reports
