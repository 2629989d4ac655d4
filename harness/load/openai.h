// The client's side of OpenAI's streaming protocol.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "harness/load/http_protocol.h"

namespace llmbench::harness {

// A request succeeds only if its stream ends properly: an error event under status 200 is a
// failure, and so is a stream that is cut. `params_json` holds an object for each stage.
std::unique_ptr<HttpFormat> openai_format(ApiKind kind, const std::optional<std::string>& model,
                                          const std::vector<std::string>& params_json);

// From the body of /v1/models.
std::optional<std::string> first_listed_model(std::string_view body);

}  // namespace llmbench::harness
