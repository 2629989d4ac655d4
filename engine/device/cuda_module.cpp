#include "engine/device/cuda_module.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <stdexcept>
#include <system_error>

#include <fmt/core.h>

namespace llmbench::engine {
namespace {

constexpr const char* driver_file = "libcuda.so.1";
constexpr int driver_timeout_s = 60;

// Small enough to cross a pipe in one piece.
struct Answer {
  int usable = 0;
  std::array<char, 1024> why_none{};
};
static_assert(sizeof(Answer) <= PIPE_BUF);

Answer ask_cuda(const std::filesystem::path& library_folder, int wanted) {
  Answer answer;
  try {
    answer.usable = load_cuda_back_end(library_folder).count_gpus(wanted);
  } catch (const std::exception& error) {
    // CUDA's own account of a missing driver is that it is too old.
    const std::string cause =
        has_nvidia_driver()
            ? error.what()
            : fmt::format("there is no NVIDIA driver: {} cannot be loaded", driver_file);
    cause.copy(answer.why_none.data(), answer.why_none.size() - 1);
  }
  return answer;
}

}  // namespace

const CudaBackEnd& load_cuda_back_end(const std::filesystem::path& library_folder) {
  const std::filesystem::path file = library_folder / "libllmbench_cuda.so";
  if (!std::filesystem::exists(file)) {
    throw std::runtime_error("this llmbench was built without the CUDA Toolkit");
  }
  void* module = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  const void* back_end = module != nullptr ? dlsym(module, "llmbench_cuda_back_end") : nullptr;
  if (back_end == nullptr) throw std::runtime_error(fmt::format("cannot load {}", dlerror()));
  return *static_cast<const CudaBackEnd*>(back_end);
}

bool has_nvidia_driver() {
  return dlopen(driver_file, RTLD_LAZY | RTLD_LOCAL) != nullptr;
}

GpuCount count_gpus(const std::filesystem::path& library_folder, int wanted,
                    const Variables& variables) {
  std::array<int, 2> ends{};
  const pid_t child = pipe2(ends.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot look for GPUs");
  if (child == 0) {
    for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
    const Answer answer = ask_cuda(library_folder, wanted);
    _exit(write(ends[1], &answer, sizeof answer) == sizeof answer ? 0 : 1);
  }
  close(ends[1]);
  pollfd readable{.fd = ends[0], .events = POLLIN};
  const bool in_time = TEMP_FAILURE_RETRY(poll(&readable, 1, driver_timeout_s * 1000)) > 0;
  Answer answer;
  const bool answered = in_time && read(ends[0], &answer, sizeof answer) == sizeof answer;
  close(ends[0]);
  if (!in_time) {
    kill(child, SIGKILL);  // and no wait, since a process that is stuck in a driver may never end
    return {0, fmt::format("the NVIDIA driver did not answer within {} s", driver_timeout_s)};
  }
  TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  if (!answered) return {0, "CUDA crashed as it started"};
  return {answer.usable, answer.why_none.data()};
}

}  // namespace llmbench::engine
