#include "harness/doctor/doctor.h"

#include <iostream>

#include "engine/device/device.h"
#include "engine/runtime/all_reduce_trial.h"
#include "tools/llmbench/commands.h"

namespace llmbench::cli {

int doctor(const DoctorArguments& arguments) {
  engine::DeviceOptions device{.library_folder =
                                   harness::Installation::of_this_program().libraries};
  device.local_ranks = arguments.ranks;
  device.kind = engine::choose_device(device, arguments.ranks);
  const auto all_reduce = [&] {
    return engine::try_all_reduce(arguments.ranks, device, arguments.timeout);
  };
  const std::vector<harness::Check> checks =
      harness::examine_machine({.ranks = arguments.ranks,
                                .all_reduce = all_reduce,
                                .all_reduce_uses_gpus = device.kind != "cpu"});
  std::cout << (arguments.format == "json" ? harness::render_checks_json(checks)
                                           : harness::render_checks_text(checks));
  return harness::any_failed(checks) ? exit_bad_input : 0;
}

}  // namespace llmbench::cli
