#include "harness/doctor/pci.h"

#include <algorithm>
#include <optional>
#include <set>

#include <fmt/format.h>

#include "harness/probe/proc_files.h"
#include "reports/model/files.h"
#include "reports/model/wording.h"

namespace llmbench::harness {
namespace {

namespace fs = std::filesystem;
using reports::read_file;
using enum Check::Status;

constexpr const char* needs_two_gpus = "It matters only between two or more NVIDIA GPUs.";

// Whether Access Control Services send peer traffic up to the root complex. Empty if the extended
// configuration space cannot be read, which takes root.
std::optional<bool> redirects_peers(const fs::path& bridge) {
  constexpr size_t first_extended_capability = 0x100;
  constexpr unsigned acs_capability = 0x000d;
  constexpr unsigned request_or_completion_redirect = 0x4 | 0x8;
  const std::string config = read_file(bridge / "config");
  if (config.size() < first_extended_capability) return std::nullopt;
  const auto word = [&](size_t at) -> unsigned {
    return static_cast<uint8_t>(config[at]) | static_cast<uint8_t>(config[at + 1]) << 8;
  };
  // Each starts with its id, a version of 4 bits and the offset of the next.
  std::set<size_t> visited;
  for (size_t at = first_extended_capability;
       at >= first_extended_capability && at + 8 <= config.size() && visited.insert(at).second;
       at = (word(at + 2) >> 4) & ~3U) {
    if (word(at) == acs_capability) return (word(at + 6) & request_or_completion_redirect) != 0;
  }
  return false;
}

// Not the root port, from which traffic reaches the root complex in any case.
std::vector<fs::path> switch_ports_above(const fs::path& device) {
  std::vector<fs::path> ports;
  for (fs::path port = device.parent_path(); fs::exists(port.parent_path() / "config");
       port = port.parent_path()) {
    ports.push_back(port);
  }
  return ports;
}

}  // namespace

PciBus::PciBus(const fs::path& root) {
  std::error_code error;
  for (const auto& device : fs::directory_iterator(root / "sys/bus/pci/devices", error)) {
    if (!read_file(device.path() / "vendor").starts_with("0x10de")) continue;
    const std::string kind = read_file(device.path() / "class");
    if (kind.starts_with("0x03")) gpus_.push_back(fs::canonical(device, error));
    has_nvswitch_ |= kind.starts_with("0x0680");
  }
  std::ranges::sort(gpus_);
  const std::string processors = read_file(root / "proc/cpuinfo");
  is_virtual_ = std::ranges::count(split_at(value_of(processors, "flags")), "hypervisor") > 0;
}

Check PciBus::check_acs() const {
  if (gpus_.size() < 2) return {"acs", skipped, needs_two_gpus};
  std::set<std::string> redirecting;
  bool is_unreadable = false;
  for (const fs::path& gpu : gpus_) {
    for (const fs::path& port : switch_ports_above(gpu)) {
      const std::optional<bool> redirects = redirects_peers(port);
      is_unreadable |= !redirects;
      if (redirects.value_or(false)) redirecting.insert(port.filename());
    }
  }
  if (!redirecting.empty()) {
    return obstacle(
        "acs",
        fmt::format("ACS redirects traffic between GPUs at {}.", fmt::join(redirecting, ", ")),
        fmt::format("turn ACS off in the firmware or, until the next boot, run `sudo setpci -s {} "
                    "ECAP_ACS+0x6.w=0000` for each of those ports.",
                    *redirecting.begin()));
  }
  if (is_unreadable)
    return {"acs", skipped, "Only root on the host may read the PCI switches' settings."};
  return {"acs", ok, "No PCI switch redirects traffic between GPUs."};
}

Check PciBus::check_iommu() const {
  if (gpus_.size() < 2) return {"iommu", skipped, needs_two_gpus};
  size_t translated = 0;
  for (const fs::path& gpu : gpus_) {
    if (!fs::exists(gpu / "iommu_group")) continue;
    const std::string mode = read_file(gpu / "iommu_group/type");
    if (mode.empty())
      return {"iommu", skipped, "It is on, but this kernel does not say in which mode."};
    if (mode.starts_with("DMA")) ++translated;
  }
  if (translated == 0) return {"iommu", ok, "It is off, or passes the GPUs' traffic through."};
  return obstacle(
      "iommu",
      fmt::format("It translates the addresses of {}.", reports::counted(translated, "GPU")),
      "boot with `iommu=pt`, or turn the IOMMU (VT-d, AMD-Vi) off in the firmware.");
}

Check PciBus::obstacle(const char* name, const std::string& detail, const std::string& fix) const {
  const std::string meanwhile = "NCCL_P2P_DISABLE=1 avoids the problem, at a cost in speed.";
  if (is_virtual_) {
    return {name, warning, detail + " A virtual machine may need that.",
            "if collectives hang, ask the host's owner to enable ATS. " + meanwhile};
  }
  if (has_nvswitch_) {
    return {name, warning, detail + " NVLink is not affected, but GPUDirect RDMA is.", fix};
  }
  return {name, failed, detail + " Peer-to-peer copies over PCIe can then crawl or hang.",
          fix + " " + meanwhile};
}

}  // namespace llmbench::harness
