#include "harness/doctor/check.h"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "reports/model/json.h"
#include "reports/model/wording.h"
#include "reports/render/table.h"

namespace llmbench::harness {
namespace {

const char* name_of(Check::Status status) {
  constexpr std::array names{"ok", "warning", "failed", "skipped"};
  return names.at(static_cast<size_t>(status));
}

}  // namespace

bool any_failed(std::span<const Check> checks) {
  return std::ranges::count(checks, Check::Status::failed, &Check::status) > 0;
}

std::string render_checks_text(std::span<const Check> checks) {
  std::string text;
  for (const Check& check : checks) {
    const std::string heading = fmt::format("{:<9}{:<13}", name_of(check.status), check.name);
    const std::string indent(heading.size(), ' ');
    text += heading + reports::wrap(reports::printable(check.detail), indent).substr(indent.size());
    if (!check.fix.empty()) text += reports::wrap("Fix: " + check.fix, indent);
  }
  return text;
}

std::string render_checks_json(std::span<const Check> checks) {
  reports::Json list = reports::Json::array();
  for (const Check& check : checks) {
    list.push_back(
        {{"name", check.name}, {"status", name_of(check.status)}, {"detail", check.detail}});
    if (!check.fix.empty()) list.back()["fix"] = check.fix;
  }
  return reports::to_text({{"format", "llmbench-doctor"},
                           {"version", 1},
                           {"ok", !any_failed(checks)},
                           {"checks", list}},
                          2);
}

}  // namespace llmbench::harness
