// Errors that a rank met: Python exceptions, and calls that failed on the device.
#pragma once

#include <optional>

#include "reports/diagnose/activity.h"

namespace llmbench::reports {

// The exception that the rank caught after `last_good` and before `next`, which is null if it made
// no further call. One that it catches routinely is not an explanation, and gives null.
const RaisedException* swallowed_between(const Evidence& evidence, const Rank& rank,
                                         const Call& last_good, const Call* next);

// The first that nothing caught, since the rank's last call that worked. Null if there is none.
const RaisedException* fatal_exception(const Rank& rank);

// The rank's last numbered call, if that failed.
const Call* failed_last_call(const Rank& rank);

Activity raising(const Rank& rank, const RaisedException& exception);

// From an exception that nothing caught, or from a call that met an error on the device.
std::optional<Activity> fatal_error_of(const Evidence& evidence, const Rank& rank);

}  // namespace llmbench::reports
