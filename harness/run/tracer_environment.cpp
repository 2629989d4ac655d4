#include "harness/run/tracer_environment.h"

#include <algorithm>
#include <ranges>
#include <stdexcept>

#include <fmt/format.h>

#include "reports/model/json.h"
#include "reports/render/plain_text.h"

namespace llmbench::harness {
namespace {

namespace fs = std::filesystem;
using List = std::vector<std::string>;

constexpr const char* tracer_name = "libllmbench_tracer.so";

std::string value_in(const Environment& environment, const std::string& name) {
  const auto variable = environment.find(name);
  return variable != environment.end() ? variable->second : "";
}

// Of any installation.
bool is_tracer(const std::string& library) {
  return fs::path(library).filename() == tracer_name;
}

// Empty items are kept, since in a search path they stand for the current folder.
List items_of(const std::string& text) {
  List items;
  for (const auto item : std::views::split(text, ':')) items.emplace_back(item.begin(), item.end());
  return items;
}

std::string joined(const List& items) {
  return fmt::to_string(fmt::join(items, ":"));
}

std::string with_first(const std::string& list, const std::string& item) {
  List items = items_of(list);
  std::erase(items, item);
  items.insert(items.begin(), item);
  return joined(items);
}

std::string with_last(const std::string& list, const std::string& item) {
  List items = items_of(list);
  std::erase(items, item);
  items.push_back(item);
  return joined(items);
}

std::string own_preloads(const Environment& environment) {
  std::string list = value_in(environment, "LD_PRELOAD");
  std::ranges::replace(list, ' ', ':');
  List libraries = items_of(list);
  std::erase_if(libraries, [](const std::string& one) { return one.empty() || is_tracer(one); });
  return joined(libraries);
}

}  // namespace

Environment tracer_variables(const Environment& environment, const Installation& installation,
                             const fs::path& trace_folder, const Tracing& tracing) {
  const std::string tracer = installation.libraries / tracer_name;
  if (!fs::exists(tracer)) throw std::runtime_error("the tracer is missing: " + tracer);
  if (tracer.find(':') != std::string::npos)
    throw std::runtime_error("the tracer cannot be loaded from a path with a colon: " + tracer);

  Environment variables;
  const auto extend = [&](const char* name, auto with, const std::string& item) {
    variables[name] = with(value_in(environment, name), item);
  };
  // LD_PRELOAD splits at spaces and cannot quote them, but the library search path does not.
  const bool has_spaces = tracer.find(' ') != std::string::npos;
  variables["LD_PRELOAD"] = with_last(own_preloads(environment), has_spaces ? tracer_name : tracer);
  if (has_spaces) extend("LD_LIBRARY_PATH", with_last, installation.libraries);
  // Without this, a program built with AddressSanitizer refuses to start after any preload.
  extend("ASAN_OPTIONS", with_last, "verify_asan_link_order=0");
  // First, so that Python runs our sitecustomize, which then runs the user's.
  extend("PYTHONPATH", with_first, installation.libraries / "python");
  for (const auto& [slot, is_wanted] : {std::pair{"NCCL_PROFILER_PLUGIN", true},
                                        {"NVTX_INJECTION64_PATH", true},
                                        {"CUDA_INJECTION64_PATH", tracing.kernel_names}}) {
    const std::string tool = value_in(environment, slot);
    if (is_tracer(tool) || (tool.empty() && is_wanted)) variables[slot] = is_wanted ? tracer : "";
  }
  variables["LLMBENCH_TRACE_DIR"] = fs::absolute(trace_folder);
  variables["LLMBENCH_TRACE_KEEP"] = tracing.keep_all ? "all" : "recent";
  const char* where = tracing.spares_gpus ? "auto" : "on";
  variables["LLMBENCH_DEVICE_EVENTS"] = tracing.device_events ? where : "off";
  return variables;
}

void add_tracer(Environment& environment, const Installation& installation,
                const fs::path& trace_folder, const Tracing& tracing) {
  for (const auto& [name, value] :
       tracer_variables(environment, installation, trace_folder, tracing)) {
    environment[name] = value;
    if (value.empty()) environment.erase(name);
  }
}

std::optional<TraceSettings> trace_settings_of(const Environment& environment) {
  const fs::path folder = value_in(environment, "LLMBENCH_TRACE_DIR");
  if (std::error_code unreadable; !fs::is_directory(folder, unreadable)) return std::nullopt;
  const std::string device_events = value_in(environment, "LLMBENCH_DEVICE_EVENTS");
  return TraceSettings{folder,
                       {.keep_all = value_in(environment, "LLMBENCH_TRACE_KEEP") == "all",
                        .device_events = device_events != "off",
                        .kernel_names = is_tracer(value_in(environment, "CUDA_INJECTION64_PATH")),
                        .spares_gpus = device_events.empty() || device_events == "auto"}};
}

std::string as_shell_commands(const Environment& variables) {
  std::string text;
  // The semicolons keep them apart where the caller forgot to quote the substitution.
  for (const auto& [name, value] : variables) {
    text += value.empty() ? fmt::format("unset {};\n", name)
                          : fmt::format("export {}={};\n", name, reports::shell_word(value));
  }
  return text;
}

std::string as_env_file(const Environment& variables) {
  std::string text;
  for (const auto& [name, value] : variables) {
    if (value.find_first_of("\n\r") != std::string::npos)
      throw std::runtime_error(name + " would have a line break, which an env-file cannot hold");
    if (!value.empty()) text += fmt::format("{}={}\n", name, value);
  }
  return text;
}

std::string as_json(const Environment& variables) {
  reports::Json object = reports::Json::object();
  for (const auto& [name, value] : variables) {
    if (reports::parse_json(reports::to_text(value)) != value)
      throw std::runtime_error(name + " would not be UTF-8, which JSON must be");
    if (!value.empty()) object[name] = value;
  }
  return reports::to_text(object, 2);
}

}  // namespace llmbench::harness
