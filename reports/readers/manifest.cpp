#include "reports/readers/manifest.h"

#include <algorithm>

#include <fmt/core.h>

#include "reports/model/enum_names.h"
#include "reports/model/json_numbers.h"
#include "reports/trace/other_version.h"

namespace llmbench::reports {
namespace {

constexpr const char* format_name = "llmbench-run";
constexpr int format_version = 1;
constexpr double longest_stall_s = 1e9;  // so that it can be counted in nanoseconds

constexpr std::array target_fields{std::pair{"ttft_ms", &LatencyTargets::ttft_ms},
                                   std::pair{"tpot_ms", &LatencyTargets::tpot_ms},
                                   std::pair{"e2e_ms", &LatencyTargets::e2e_ms}};

Json gates_to_json(const std::vector<Gate>& gates) {
  Json list = Json::array();
  for (const Gate& gate : gates) {
    list.push_back(
        {{"metric", gate.metric}, {"comparison", symbol(gate.comparison)}, {"limit", gate.limit}});
  }
  return list;
}

std::vector<Gate> gates_from_json(const Json& list) {
  std::vector<Gate> gates;
  for (const Json& gate : list) {
    const auto comparison = comparison_from_symbol(gate.at("comparison").get<std::string>());
    if (!comparison) throw std::runtime_error("a gate has an unknown comparison");
    gates.push_back({gate.at("metric"), *comparison, gate.at("limit")});
  }
  return gates;
}

Provenance provenance_from_json(const Json& json) {
  Provenance provenance;
  provenance.command = json.value("command", provenance.command);
  provenance.versions = json.value("versions", provenance.versions);
  provenance.hardware = json.value("hardware", provenance.hardware);
  provenance.settings = json.value("settings", provenance.settings);
  return provenance;
}

}  // namespace

Json provenance_to_json(const Provenance& provenance) {
  return {{"command", provenance.command},
          {"versions", provenance.versions},
          {"hardware", provenance.hardware},
          {"settings", provenance.settings}};
}

Json manifest_to_json(const Manifest& manifest) {
  Json goodput = Json::object();
  for (const auto& [name, field] : target_fields)
    put_optional(goodput, name, manifest.goodput.*field);
  return {{"format", format_name},
          {"version", format_version},
          {"command", manifest.command},
          {"name", manifest.name},
          {"server", manifest.server},
          {"host", manifest.host},
          {"started_at", manifest.started_at},
          {"traced", manifest.traced},
          {"stall_s", manifest.stall_s},
          {"gates", gates_to_json(manifest.gates)},
          {"goodput", goodput},
          {"parameter_sets", manifest.parameter_sets},
          {"part", manifest.part},
          {"model", manifest.model},
          {"api", manifest.api},
          {"setup", manifest.setup},
          {"notes", manifest.notes},
          {"job", manifest.job},
          {"provenance", provenance_to_json(manifest.provenance)}};
}

Manifest manifest_from_json(const Json& json) {
  if (json.at("format") != format_name) throw std::runtime_error("not an llmbench run");
  if (const int version = whole_number(json.at("version")); version != format_version) {
    throw std::runtime_error(trace::describe_other_version("run", version, format_version));
  }
  Manifest manifest{json.at("command"),    json.at("name"),   json.at("server"), json.at("host"),
                    json.at("started_at"), json.at("traced"), json.at("stall_s")};
  manifest.stall_s = std::clamp(manifest.stall_s, 0.0, longest_stall_s);
  manifest.gates = gates_from_json(json.at("gates"));
  const Json goodput = json.value("goodput", Json::object());
  for (const auto& [name, field] : target_fields)
    get_optional(goodput, name, manifest.goodput.*field);
  manifest.parameter_sets = json.value("parameter_sets", manifest.parameter_sets);
  manifest.part = json.value("part", "");
  manifest.model = json.value("model", "");
  manifest.api = json.value("api", "");
  manifest.setup = json.value("setup", manifest.setup);
  manifest.notes = json.value("notes", manifest.notes);
  manifest.job = json.value("job", "");
  manifest.provenance = provenance_from_json(json.value("provenance", Json::object()));
  return manifest;
}

Json plan_to_json(const StagePlan& plan) {
  Json json{{"name", plan.name},
            {"load", plan.load},
            {"role", name_in(stage_role_names, plan.role)},
            {"source", plan.source},
            {"steady", plan.steady},
            {"gates", gates_to_json(plan.gates)}};
  put_optional(json, "concurrency", plan.concurrency);
  put_optional(json, "rate", plan.rate_per_s);
  put_optional(json, "burstiness", plan.burstiness);
  return json;
}

StagePlan plan_from_json(const Json& json) {
  StagePlan plan{.name = json.at("name"),
                 .load = json.at("load"),
                 .role = from_name<StageRole>(stage_role_names, json.at("role").get<std::string>()),
                 .source = whole_number(json.at("source")),
                 .steady = json.at("steady"),
                 .gates = gates_from_json(json.at("gates"))};
  get_whole_number(json, "concurrency", plan.concurrency);
  get_optional(json, "rate", plan.rate_per_s);
  get_optional(json, "burstiness", plan.burstiness);
  return plan;
}

}  // namespace llmbench::reports
