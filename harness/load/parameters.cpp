#include "harness/load/parameters.h"

#include <algorithm>

#include "reports/model/json.h"

namespace llmbench::harness {
namespace {

using reports::Json;

void merge(Json& base, const Json& changes) {
  for (const auto& [key, change] : changes.items()) {
    if (change.is_object() && base[key].is_object()) {
      merge(base[key], change);
    } else {
      base[key] = change;
    }
  }
}

void collect_plain_values(const Json& object, const std::string& prefix,
                          reports::Parameters& plain) {
  for (const auto& [key, value] : object.items()) {
    if (value.is_object()) {
      collect_plain_values(value, prefix + key + ".", plain);
    } else if (!value.is_array() && !value.is_null()) {
      plain[prefix + key] = value.dump();
    }
  }
}

}  // namespace

StageParameters::StageParameters(const Scenario& scenario) {
  const Json shared = Json::parse(scenario.workload.params_json);
  for (const Stage& stage : scenario.stages) {
    Json merged = shared;
    merge(merged, Json::parse(stage.params_json));
    json.push_back(merged.dump());

    reports::Parameters plain;
    collect_plain_values(merged, "", plain);
    const auto known = std::ranges::find(distinct_sets, plain);
    set_of_stage.push_back(static_cast<int>(known - distinct_sets.begin()));
    if (known == distinct_sets.end()) distinct_sets.push_back(std::move(plain));
  }
}

}  // namespace llmbench::harness
