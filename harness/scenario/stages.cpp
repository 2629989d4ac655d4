#include "harness/scenario/stages.h"

#include <fmt/core.h>

#include "harness/scenario/params.h"
#include "harness/scenario/section.h"
#include "harness/scenario/yaml/scalars.h"

namespace llmbench::harness {
namespace {

using Load = decltype(Stage::load);

constexpr size_t max_stages = 1'000;
constexpr int max_concurrency = 100'000;
constexpr int max_requests = 100'000'000;
constexpr double min_rate_per_s = 0.001;
constexpr double max_rate_per_s = 1'000'000;

std::vector<Setting> read_sweep(const Setting& setting) {
  auto values = setting.one_or_more();
  if (values.empty()) setting.fail("the list is empty");
  return values;
}

// `[1,5]` and `[1, 5]` are two rates. `[1,5, 2,5]` may be two or four.
void refuse_decimal_commas(const Setting& rates) {
  bool tight_comma = false;
  bool spaced_comma = false;
  for (const yaml::TreeNode& rate : rates.node.items) {
    const auto after = rate.origin.rest().substr(0, rate.text.size() + 2);
    tight_comma |= yaml::is_digits(rate.text) && yaml::is_number_with_comma(after);
    spaced_comma |= after.ends_with(", ");
  }
  if (tight_comma && spaced_comma) {
    rates.fail("some commas here may mark decimals; use a point, or put a space after every comma");
  }
}

std::vector<Load> read_open_loops(const Section& stage, const Setting& rates) {
  if (stage.find("concurrency")) {
    stage.fail({"concurrency", "rate"}, "give concurrency or rate, not both");
  }
  refuse_decimal_commas(rates);
  const auto arrival = stage.find("arrival");
  const bool constant = arrival && arrival->choice({"poisson", "constant"}) == "constant";
  std::vector<Load> loads;
  for (const Setting& rate : read_sweep(rates)) {
    loads.emplace_back(OpenLoop{rate.number(min_rate_per_s, max_rate_per_s),
                                constant ? Arrival::constant : Arrival::poisson});
  }
  return loads;
}

std::vector<Load> read_closed_loops(const Section& stage) {
  if (stage.find("arrival")) stage.fail({"arrival", "rate"}, "arrival needs a rate");
  const auto sweep = stage.find("concurrency");
  if (!sweep) return {ClosedLoop{}};
  std::vector<Load> loads;
  for (const Setting& concurrency : read_sweep(*sweep)) {
    loads.emplace_back(ClosedLoop{concurrency.positive_int(max_concurrency)});
  }
  return loads;
}

Stage read_limits(const Section& section) {
  Stage stage;
  if (const auto count = section.find("requests"))
    stage.requests = count->positive_int(max_requests);
  if (const auto duration = section.find("duration")) stage.duration = duration->duration();
  if (!stage.requests && !stage.duration) {
    section.fail({"requests", "duration"}, "it would never end; give requests, duration or both");
  }
  return stage;
}

}  // namespace

std::vector<Stage> read_stages(const Setting& setting, ApiKind api) {
  std::vector<Stage> stages;
  for (const Setting& item : setting.items()) {
    const Section section(item);
    const auto rates = section.find("rate");
    const auto loads = rates ? read_open_loops(section, *rates) : read_closed_loops(section);
    Stage stage = read_limits(section);
    if (const auto params = section.find("params")) {
      stage.params_json = read_params_as_json(*params, api);
    }
    if (stages.size() + loads.size() > max_stages) {
      section.fail({"concurrency", "rate"},
                   fmt::format("a scenario may have at most {} stages", max_stages));
    }
    for (const Load& load : loads) {
      const auto* closed = std::get_if<ClosedLoop>(&load);
      if (api == ApiKind::standard_input && (closed == nullptr || closed->concurrency > 1)) {
        section.fail({"concurrency", "rate"},
                     "api.kind stdin types one prompt at a time; use concurrency: 1");
      }
      stage.load = load;
      stages.push_back(stage);
    }
  }
  if (stages.empty()) setting.fail("at least one stage is required");
  return stages;
}

}  // namespace llmbench::harness
