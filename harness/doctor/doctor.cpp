#include "harness/doctor/doctor.h"

#include <dlfcn.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include <fmt/core.h>

#include "harness/doctor/pci.h"
#include "harness/probe/proc_files.h"
#include "harness/run/provenance.h"
#include "reports/model/files.h"
#include "reports/model/wording.h"

namespace llmbench::harness {
namespace {

namespace fs = std::filesystem;
using reports::read_file;
using enum Check::Status;

constexpr uint64_t mebibyte = 1 << 20;
constexpr const char* no_gpu = "There is no NVIDIA GPU.";

Check check_shared_memory(const Examination& examination, bool has_gpus) {
  const fs::path folder = examination.root / "dev/shm";
  std::error_code error;
  const fs::space_info space = fs::space(folder, error);
  if (error || access(folder.c_str(), W_OK) != 0) {
    return {"shm", failed, "/dev/shm is missing or cannot be written.",
            "run `sudo mount -t tmpfs -o mode=1777 tmpfs /dev/shm`."};
  }
  if (space.capacity == 0) return {"shm", ok, "/dev/shm has no limit."};
  return judge_shared_memory(space.capacity, space.available, examination.ranks, has_gpus);
}

Check check_descriptors(const fs::path& root) {
  const std::string limits = read_file(root / "proc/self/limits");
  const auto values = split_at(value_of(limits, "Max open files"));
  const auto soft = values.size() < 2 ? std::nullopt : leading_number(values[0]);
  if (!soft) return {"descriptors", skipped, "/proc/self/limits cannot be read."};
  const std::string detail =
      fmt::format("A process may have {} open.", reports::with_commas(*soft));
  constexpr int64_t enough = 4096;
  if (*soft >= enough) return {"descriptors", ok, detail};
  const int64_t hard = leading_number(values[1]).value_or(0);
  return {
      "descriptors", *soft < 1024 ? failed : warning,
      detail + " Each connection takes one, and each communicator several per peer.",
      hard >= enough
          ? fmt::format("run `ulimit -n {}` first.", std::min<int64_t>(hard, 65536))
          : "raise the hard limit: `--ulimit nofile=65536` for Docker, LimitNOFILE for systemd, "
            "or nofile in /etc/security/limits.conf."};
}

// Zero, or the errno with which it was refused.
int try_ptrace() {
  const pid_t child = fork();
  if (child < 0) return errno;
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (true) pause();
  }
  const int error = ptrace(PTRACE_SEIZE, child, nullptr, nullptr) == 0 ? 0 : errno;
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  return error;
}

Check check_ptrace(const fs::path& root) {
  const int64_t scope =
      leading_number(read_file(root / "proc/sys/kernel/yama/ptrace_scope")).value_or(0);
  const std::string relax_yama = "run `sudo sysctl kernel.yama.ptrace_scope=0`.";
  if (const int error = try_ptrace(); error != 0) {
    return {
        "ptrace", warning,
        fmt::format("Attaching to a child failed ({}), so a hang's report will lack native stacks.",
                    std::strerror(error)),
        scope == 3   ? "set kernel.yama.ptrace_scope to 0 in /etc/sysctl.d, and reboot."
        : scope == 2 ? relax_yama
                     : "start the container with `--cap-add SYS_PTRACE`."};
  }
  constexpr uint64_t sys_ptrace_capability = 1 << 19;
  const std::string status = read_file(root / "proc/self/status");
  const uint64_t capabilities =
      leading_number<uint64_t>(value_of(status, "CapEff:"), 16).value_or(0);
  if (scope == 0 || (capabilities & sys_ptrace_capability) != 0) {
    return {"ptrace", ok, "Attaching to a child works."};
  }
  return {"ptrace", warning,
          "Attaching to a child works, but `llmbench snapshot` may not attach to other processes.",
          "take snapshots with sudo, or " + relax_yama};
}

Check check_driver(const fs::path& root, const std::string& version, size_t gpu_count) {
  if (version.empty() && gpu_count == 0) return {"driver", skipped, no_gpu};
  if (version.empty()) {
    return {"driver", failed,
            fmt::format("NVIDIA's driver is not loaded, though the PCI bus has {}.",
                        reports::counted(gpu_count, "GPU")),
            "install the driver, or run `sudo modprobe nvidia` and read `dmesg`."};
  }
  if (!fs::exists(root / "dev/nvidiactl")) {
    return {"driver", warning,
            fmt::format("Version {} is loaded, but /dev/nvidiactl is missing.", version),
            "start the container with `--gpus all`, or run `nvidia-smi` once on the host."};
  }
  if (leading_number(version) < 525) {
    return {"driver", warning, fmt::format("Version {} is too old for CUDA 12.", version),
            "install version 525 or later."};
  }
  return {"driver", ok, fmt::format("Version {}.", version)};
}

Check check_nccl(const std::string& file, bool has_gpus) {
  void* handle = dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (handle == nullptr && !has_gpus)
    return {"nccl", skipped, "There is no NVIDIA GPU, and no NCCL."};
  if (handle == nullptr) {
    return {"nccl", warning,
            fmt::format("It cannot be loaded ({}). PyTorch brings a copy of its own.", dlerror()),
            "install libnccl2, or add the folder of that copy, site-packages/nvidia/nccl/lib, to "
            "LD_LIBRARY_PATH."};
  }
  auto* get_version = reinterpret_cast<int (*)(int*)>(dlsym(handle, "ncclGetVersion"));
  int code = 0;
  if (get_version == nullptr || get_version(&code) != 0) {
    return {"nccl", failed, file + " does not give its version.", "reinstall NCCL."};
  }
  const int per_major = code < 10000 ? 1000 : 10000;  // it changed in 2.9
  const std::string version =
      fmt::format("Version {}.{}.{}", code / per_major, code % per_major / 100, code % 100);
  if (code >= 22700) return {"nccl", ok, version + "."};
  return {"nccl", warning, version + " does not tell the tracer which calls have finished.",
          "use NCCL 2.27 or later."};
}

Check check_all_reduce(const Examination& examination, bool has_gpus) {
  const std::string ranks = reports::counted(examination.ranks, "rank");
  const bool on_gpus = examination.all_reduce_uses_gpus;
  std::string device;
  try {
    device = examination.all_reduce();
  } catch (const std::exception& error) {
    return {"all_reduce", failed,
            fmt::format("With {} over {}, {}.", ranks, on_gpus ? "NCCL" : "hostccl", error.what()),
            on_gpus
                ? "run again with NCCL_DEBUG=INFO. If NCCL_P2P_DISABLE=1 makes it pass, the "
                  "cause is ACS or the IOMMU."
                : "make room in /dev/shm, and check that lib/llmbench is installed beside bin/."};
  }
  const std::string detail = fmt::format("{} got the right sum on {}", ranks, device);
  if (on_gpus) return {"all_reduce", ok, detail + ", over NCCL."};
  if (!has_gpus) return {"all_reduce", ok, detail + ", over hostccl, since there is no GPU."};
  return {"all_reduce", warning,
          detail + ", over hostccl. This llmbench cannot use the GPUs, so they were not tried.",
          "try them with all_reduce_perf, from NVIDIA's nccl-tests."};
}

}  // namespace

Check judge_shared_memory(uint64_t capacity_bytes, uint64_t free_bytes, int ranks, bool has_gpus) {
  // NCCL's buffers grow with the ranks, and hostccl's shrink to fit.
  const uint64_t least = has_gpus ? 64 * mebibyte * ranks : 32 * mebibyte;
  const uint64_t advised_gibibytes = (ranks + 7) / 8;
  const std::string detail = fmt::format(
      "/dev/shm has {} free of {}.", reports::describe_bytes(static_cast<double>(free_bytes)),
      reports::describe_bytes(static_cast<double>(capacity_bytes)));
  const uint64_t advised = advised_gibibytes * 1024 * mebibyte;
  if (free_bytes >= std::max(least, advised * 3 / 4)) return {"shm", ok, detail};
  return {"shm", free_bytes < least ? failed : warning,
          detail + " When it runs out, ranks fail to connect or die of SIGBUS.",
          capacity_bytes >= advised
              ? "remove what earlier jobs left in /dev/shm."
              : fmt::format("start the container with `--shm-size={0}g`, or run `sudo mount -o "
                            "remount,size={0}G /dev/shm`. In Kubernetes, mount an emptyDir with "
                            "medium Memory there.",
                            advised_gibibytes)};
}

std::vector<Check> examine_machine(const Examination& examination) {
  const PciBus bus(examination.root);
  const std::string driver = driver_version(examination.root);
  const bool has_gpus = bus.gpu_count() > 0 || !driver.empty();
  // First, so that its ranks do not inherit the NCCL that is loaded below.
  Check all_reduce = check_all_reduce(examination, has_gpus);
  return {check_shared_memory(examination, has_gpus),
          check_descriptors(examination.root),
          check_ptrace(examination.root),
          check_driver(examination.root, driver, bus.gpu_count()),
          check_nccl(examination.nccl_file, has_gpus),
          bus.check_acs(),
          bus.check_iommu(),
          std::move(all_reduce)};
}

}  // namespace llmbench::harness
