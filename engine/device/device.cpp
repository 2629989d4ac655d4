#include "engine/device/device.h"

#include <stdexcept>

#include "engine/device/cpu/cpu_device.h"

namespace llmbench::engine {

std::string choose_device(const std::string& kind) {
  if (kind == "auto" || kind == "cpu") return "cpu";
  if (kind == "cuda") throw std::runtime_error("this build has no CUDA back end; use device cpu");
  throw std::runtime_error("unknown device '" + kind + "'; use auto, cpu or cuda");
}

std::unique_ptr<Device> open_device(const std::string& kind,
                                    const std::filesystem::path& library_folder) {
  choose_device(kind);
  return open_cpu_device(library_folder);
}

}  // namespace llmbench::engine
