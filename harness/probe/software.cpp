#include "harness/probe/software.h"

#include <algorithm>
#include <cctype>

#include <fmt/core.h>

#include "harness/probe/proc_files.h"
#include "harness/probe/process.h"
#include "reports/model/engines.h"

namespace llmbench::harness {

std::set<std::string> identify_software(std::span<const pid_t> pids) {
  std::set<std::string> words;
  for (const pid_t pid : pids) {
    std::string name = process_name(pid);
    std::ranges::transform(name, name.begin(),
                           [](unsigned char letter) { return std::tolower(letter); });
    const std::string mappings = read_proc(pid, "maps");
    std::string arguments = read_proc(pid, "cmdline");
    std::ranges::replace(arguments, '_', '-');  // argparse takes either
    for (const reports::KnownEngine& engine : reports::known_engines) {
      if (name.starts_with(engine.program) ||
          mappings.find(fmt::format("-packages/{}/", engine.package)) != std::string::npos) {
        words.emplace(engine.package);
      }
      if (!engine.switch_word.empty() && arguments.find(engine.switch_word) != std::string::npos)
        words.emplace(engine.switch_word);
    }
  }
  return words;
}

}  // namespace llmbench::harness
