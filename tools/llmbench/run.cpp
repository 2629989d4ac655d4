#include <iostream>

#include "engine/device/device.h"
#include "engine/model/checkpoint/hub.h"
#include "harness/run/run_scenario.h"
#include "reports/render/render.h"
#include "tools/llmbench/commands.h"

namespace llmbench::cli {

int run(const RunArguments& arguments) {
  harness::Scenario scenario = harness::load_scenario(arguments.scenario, arguments.overrides);
  if (auto* server = std::get_if<harness::EngineServer>(&scenario.server.kind)) {
    server->device = engine::choose_device(server->device);
    // Any download happens here, where its progress can be seen, unless the server is to have a
    // cache or a hub of its own.
    const auto hub_setting = scenario.server.env.lower_bound("HF_");
    if (hub_setting == scenario.server.env.end() || !hub_setting->first.starts_with("HF_")) {
      engine::locate_model(server->model);
    }
  }
  const harness::RunResult result =
      harness::run_scenario(scenario, harness::Installation::of_this_program(), arguments.out);
  std::cerr << "run folder: " << result.folder.string() << "\n\n";
  std::cout << reports::render_text(result.report);
  return result.interrupted ? exit_interrupted : static_cast<int>(result.report.verdict);
}

}  // namespace llmbench::cli
