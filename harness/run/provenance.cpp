#include "harness/run/provenance.h"

#include <gnu/libc-version.h>
#include <sched.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <fstream>

#include <fmt/format.h>

#include "harness/probe/proc_files.h"
#include "harness/run/redactor.h"
#include "harness/scenario/secret_text.h"
#include "harness/scenario/secrets.h"
#include "reports/model/wording.h"

namespace llmbench::harness {
namespace {

namespace fs = std::filesystem;
using Facts = std::map<std::string, std::string>;

constexpr auto npos = std::string_view::npos;

// How the names of the variables start that change what collectives do, or where they run.
constexpr std::array setting_names{"NCCL_",
                                   "TORCH_NCCL_",
                                   "TORCH_DISTRIBUTED_",
                                   "TORCH_FR_",
                                   "GLOO_",
                                   "HOSTCCL_",
                                   "UCX_",
                                   "FI_",
                                   "CUDA_DEVICE_",
                                   "CUDA_LAUNCH_BLOCKING",
                                   "CUDA_MODULE_LOADING",
                                   "CUDA_VERSION",
                                   "OMP_NUM_THREADS",
                                   "CUDA_VISIBLE_DEVICES",
                                   "NVIDIA_VISIBLE_DEVICES",
                                   "PYTORCH_CUDA_ALLOC_CONF",
                                   "PYTORCH_ALLOC_CONF"};

// The rest of the first line that starts with `key`, without the signs around it.
std::string field_in(const fs::path& file, std::string_view key) {
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    if (!line.starts_with(key)) continue;
    line.erase(line.find_last_not_of(" \t\"") + 1);
    return line.erase(0, line.find_first_not_of(" \t:=\"", key.size()));
  }
  return "";
}

std::string describe_cores() {
  const int64_t online = sysconf(_SC_NPROCESSORS_ONLN);
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) >= online)
    return std::to_string(online);
  return fmt::format("{} of {}", CPU_COUNT(&allowed), online);
}

std::string describe_gpus() {
  std::vector<std::string> kinds;
  for (const auto& [model, count] : count_gpus())
    kinds.push_back(fmt::format("{} × {}", count, model));
  return fmt::to_string(fmt::join(kinds, ", "));
}

Facts without_unknown(Facts facts) {
  std::erase_if(facts, [](const auto& fact) { return fact.second.empty(); });
  return facts;
}

Facts describe_versions() {
  utsname system{};
  uname(&system);
  return without_unknown({{"llmbench", LLMBENCH_VERSION},
                          {"kernel", fmt::format("{} {}", system.release, system.machine)},
                          {"OS", field_in("/etc/os-release", "PRETTY_NAME")},
                          {"glibc", gnu_get_libc_version()},
                          {"NVIDIA driver", driver_version("/")}});
}

Facts describe_hardware() {
  const int64_t memory_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return without_unknown({{"CPU", field_in("/proc/cpuinfo", "model name")},
                          {"cores", describe_cores()},
                          {"memory", reports::describe_bytes(static_cast<double>(memory_bytes))},
                          {"GPUs", describe_gpus()}});
}

Facts find_settings(const Environment& environment, const Redactor& redactor) {
  Facts settings;
  for (const auto& [name, value] : environment) {
    const std::string_view whole = name;
    const auto starts = [whole](const char* start) { return whole.starts_with(start); };
    if (std::ranges::none_of(setting_names, starts) || value.ends_with("libllmbench_tracer.so"))
      continue;
    std::string shown = names_a_secret(name) ? std::string(secret_mask) : value;
    std::vector<std::string> found;
    mask_in_text(shown, found);
    settings[name] = redactor.hide(shown);
  }
  return settings;
}

// A key whose flag does not say so.
bool looks_random(std::string_view value) {
  constexpr size_t shortest = 20;
  return std::ranges::any_of(split_at(value, "-_.,:=@+ "), [](std::string_view piece) {
    return piece.size() >= shortest &&
           std::ranges::all_of(piece, [](unsigned char sign) { return std::isalnum(sign) != 0; }) &&
           piece.find_first_of("0123456789") != npos;
  });
}

// Words with blanks between them are a prompt, unless they are a path, JSON or a script.
bool may_be_private(std::string_view flag, std::string_view value) {
  if (flag.ends_with("prompt") || flag.ends_with("message")) return !value.starts_with('-');
  const bool is_script = flag.ends_with('c') && !flag.starts_with("--");
  if (is_script || value.find_first_of("/{") == 0 || value.starts_with("./")) return false;
  return value.find_first_of(" \n") != npos || (looks_random(value) && !flag.ends_with("revision"));
}

void mask_free_text(std::vector<std::string>& command) {
  std::string flag;
  for (size_t index = 1; index < command.size(); ++index) {
    std::string& word = command[index];
    const size_t name_end = word.find_first_of("= \n");
    const bool is_flag = word.starts_with('-') && name_end == npos;
    const size_t start =
        name_end != npos && word[name_end] == '=' && word.starts_with('-') ? name_end + 1 : 0;
    if (start > 0) flag = word.substr(0, name_end);
    if (!is_flag && may_be_private(flag, std::string_view(word).substr(start)))
      word.replace(start, npos, secret_mask);
    flag = is_flag ? word : "";
  }
}

}  // namespace

reports::Provenance provenance_of(const Command& command) {
  std::vector<std::string> words = command.argv;
  std::vector<std::string> secrets;
  mask_secrets(words, secrets);
  mask_free_text(words);
  const Redactor redactor(secrets_of(command));  // the shell may have put a variable's anywhere
  for (std::string& word : words) word = redactor.hide(std::move(word));
  return {std::move(words), describe_versions(), describe_hardware(),
          find_settings(command.environment, redactor)};
}

reports::Provenance provenance_of_client() {
  return {.versions = {{"llmbench", LLMBENCH_VERSION}}};
}

std::vector<std::string> secrets_of(const Command& command) {
  std::vector<std::string> words = command.argv;
  std::vector<std::string> secrets;
  mask_secrets(words, secrets);
  for (const auto& [name, value] : command.environment) find_secrets(name, value, secrets);
  return secrets;
}

Command command_of(pid_t pid) {
  const std::string arguments = read_proc(pid, "cmdline");
  const std::string variables = read_proc(pid, "environ");
  Command command;
  for (const std::string_view word : split_at(arguments, {"\0", 1}))
    command.argv.emplace_back(word);
  for (const std::string_view entry : split_at(variables, {"\0", 1})) {
    if (const size_t equals = entry.find('='); equals != npos)
      command.environment.emplace(entry.substr(0, equals), entry.substr(equals + 1));
  }
  return command;
}

std::map<std::string, int> count_gpus() {
  std::map<std::string, int> counts;
  std::error_code no_driver;
  for (const auto& gpu : fs::directory_iterator("/proc/driver/nvidia/gpus", no_driver))
    ++counts[field_in(gpu.path() / "information", "Model:")];
  counts.erase("");
  return counts;
}

// The open and the closed module word the line differently.
std::string driver_version(const fs::path& root) {
  const std::string line = field_in(root / "proc/driver/nvidia/version", "NVRM version");
  for (const std::string_view word : split_at(line)) {
    if (word.find('.') != npos && word.find_first_not_of("0123456789.") == npos)
      return std::string(word);
  }
  return "";
}

}  // namespace llmbench::harness
