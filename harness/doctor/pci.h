// NVIDIA's GPUs on the PCI bus, and what stands between them.
#pragma once

#include <filesystem>
#include <vector>

#include "harness/doctor/check.h"

namespace llmbench::harness {

class PciBus {
 public:
  // /proc and /sys are sought below `root`.
  explicit PciBus(const std::filesystem::path& root);

  size_t gpu_count() const { return gpus_.size(); }

  Check check_acs() const;
  Check check_iommu() const;

 private:
  Check obstacle(const char* name, const std::string& detail, const std::string& fix) const;

  std::vector<std::filesystem::path> gpus_;  // in /sys/devices, below the bridges that lead to them
  bool has_nvswitch_ = false;
  bool is_virtual_ = false;
};

}  // namespace llmbench::harness
