#include <iostream>

#include "reports/diagnose/diagnose.h"
#include "reports/readers/inputs.h"
#include "reports/render/render.h"
#include "tools/llmbench/commands.h"

namespace llmbench::cli {

int analyze(const ReadArguments& arguments) {
  const reports::Report report = reports::diagnose(reports::read_evidence(arguments.paths));
  std::cout << (arguments.format == "json" ? reports::render_json(report)
                                           : reports::render_text(report));
  return static_cast<int>(report.verdict);
}

}  // namespace llmbench::cli
