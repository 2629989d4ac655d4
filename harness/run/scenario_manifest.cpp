#include "harness/run/scenario_manifest.h"

#include <algorithm>
#include <functional>
#include <ranges>

#include <fmt/format.h>

#include "harness/load/setup.h"
#include "harness/run/provenance.h"
#include "harness/scenario/api_traits.h"
#include "reports/readers/manifest.h"
#include "reports/readers/run_folder.h"

namespace llmbench::harness {
namespace {

namespace fs = std::filesystem;

// Empty for a server that already runs, which may be on any machine.
std::string describe_device(const Server& server) {
  if (std::holds_alternative<RunningServer>(server.kind)) return "";
  const auto* engine = std::get_if<EngineServer>(&server.kind);
  if (engine != nullptr && engine->device == "cpu") return "cpu";
  const std::map<std::string, int> gpus = count_gpus();
  if (engine == nullptr || !gpus.empty())
    return fmt::to_string(fmt::join(std::views::keys(gpus), ", "));
  return engine->device;
}

std::map<std::string, std::string> describe_setup(const LoadInputs& inputs, bool traced) {
  const Scenario& scenario = inputs.scenario();
  std::map<std::string, std::string> setup = describe_load_setup(inputs);
  setup["api.kind"] = name_of(scenario.api.kind);
  setup["api.stream"] = fmt::to_string(streams(scenario.api));
  for (const auto& [name, target] : {std::pair{"goodput.ttft_ms", scenario.goodput.ttft_ms},
                                     {"goodput.tpot_ms", scenario.goodput.tpot_ms},
                                     {"goodput.e2e_ms", scenario.goodput.e2e_ms}}) {
    if (target) setup[name] = fmt::to_string(*target);
  }
  setup["trace"] = fmt::to_string(traced);
  if (traced) {
    setup["trace.keep"] = scenario.tracing->keep_all ? "all" : "recent";
    setup["trace.device_events"] = fmt::to_string(scenario.tracing->device_events);
    setup["trace.kernel_names"] = fmt::to_string(scenario.tracing->kernel_names);
  }
  if (std::string device = describe_device(scenario.server); !device.empty())
    setup["device"] = std::move(device);
  return setup;
}

void amend(const fs::path& folder, const std::function<void(reports::Manifest&)>& change) {
  const fs::path file = folder / reports::run_folder::manifest;
  reports::Json json = reports::parse_json(reports::read_file(file));
  reports::Manifest manifest = reports::manifest_from_json(json);
  change(manifest);
  json.update(reports::manifest_to_json(manifest));
  reports::replace_file(file, reports::to_text(json, 2));
}

}  // namespace

reports::Manifest make_manifest(const LoadInputs& inputs, const ServerPlan& plan) {
  const Scenario& scenario = inputs.scenario();
  const auto* engine = std::get_if<EngineServer>(&scenario.server.kind);
  const bool traced = plan.command && scenario.tracing;
  reports::Manifest manifest{.command = "run",
                             .name = scenario.name,
                             .server = plan.description,
                             .traced = traced,
                             .stall_s = in_seconds(scenario.stall),
                             .gates = scenario.gates,
                             .parameter_sets = inputs.parameter_sets(),
                             .goodput = scenario.goodput,
                             .model = scenario.api.model.value_or(engine ? engine->model : ""),
                             .api = std::string(name_of(scenario.api.kind)),
                             .setup = describe_setup(inputs, traced)};
  manifest.provenance = plan.command ? provenance_of(*plan.command) : provenance_of_client();
  for (const auto& [file, dataset] : inputs.datasets())
    std::ranges::copy(dataset.data.notes, std::back_inserter(manifest.notes));
  return manifest;
}

void record_model(const fs::path& folder, const std::string& model) {
  amend(folder, [&](reports::Manifest& manifest) { manifest.model = model; });
}

void record_notes(const fs::path& folder, const std::vector<std::string>& notes) {
  if (notes.empty()) return;
  amend(folder, [&](reports::Manifest& manifest) {
    std::ranges::copy(notes, std::back_inserter(manifest.notes));
  });
}

}  // namespace llmbench::harness
