// Which holders' resources grow with the requests served, and how much room each has left.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "reports/model/evidence.h"

namespace llmbench::reports {

constexpr double kibibyte = 1024;
constexpr double mebibyte = 1024 * kibibyte;

struct ResourceTraits {
  const char* noun;  // what is counted, or else what the bytes are of
  bool is_bytes;
  double least_growth;  // in the second half of the run
  const char* limit;
  const char* advice;
};

const ResourceTraits& traits_of(const ResourceSeries& series);

// One holder's leak.
struct Trend {
  ResourceSeries series;  // without its readings
  double per_request = 0;
  double first_amount = 0;
  double last_amount = 0;
  int64_t first_request = 0;
  int64_t last_request = 0;
  std::optional<double> room;
  std::optional<int> rank;  // if the trend is from its calls
  const Call* allocation = nullptr;
  int part = 0;
};

// The fastest first. The evidence must have a run.
std::vector<Trend> find_trends(const Evidence& evidence);

}  // namespace llmbench::reports
