#pragma once

#include <string>
#include <string_view>

#include "engine/runtime/stats.h"

namespace llmbench::engine {

// The Prometheus text format, under vLLM's metric names, so that its dashboards work unchanged.
std::string prometheus_page(const EngineStats& stats, std::string_view model);

}  // namespace llmbench::engine
