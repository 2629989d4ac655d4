// Any JSON API that answers in one piece, described by a scenario's `api`.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "harness/load/http_protocol.h"

namespace llmbench::harness {

// `params_json` holds an object for each stage.
std::unique_ptr<HttpFormat> template_format(const Api& api,
                                            const std::vector<std::string>& params_json);

}  // namespace llmbench::harness
