// Tells growth with the requests served from warm-up, plateaus, steps, sawtooth and noise.
#pragma once

#include <optional>
#include <span>

#include "reports/diagnose/load_history.h"
#include "reports/model/resources.h"

namespace llmbench::reports {

// `readings` run to the moment after the load when nothing was in flight, if there was one.
//
// The growth per request of what is held, if it lasts through the load's second half without
// slowing, and comes to `least_growth` there.
std::optional<double> steady_growth(const LoadHistory& load, std::span<const Reading> readings,
                                    double least_growth);

struct Filling {
  double per_request = 0;
  double batch_bytes = 0;  // what the writer saves up before it writes, or zero
};

// How fast a pipe fills, if nothing was seen to drain it. Requests in flight hold none of it, so
// this needs far fewer of them than steady_growth does.
std::optional<Filling> pipe_filling(const LoadHistory& load, std::span<const Reading> readings);

}  // namespace llmbench::reports
