#pragma once

#include <string>

#include "reports/model/report.h"

namespace llmbench::reports {

std::string render_text(const Report& report);
std::string render_json(const Report& report);

}  // namespace llmbench::reports
