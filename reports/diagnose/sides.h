// Which side of a mismatch is wrong, and how it went wrong.
#pragma once

#include <span>

#include "reports/diagnose/calls.h"

namespace llmbench::reports {

// Moves the innocent side to the front and names the rest as culprits, unless it is a tie. `calls`
// are those of the first sides, in order.
void choose_culprits(Finding& finding, const Evidence& evidence, const CallIndex& index,
                     std::span<const Signature> calls);

// Adds the part of its loop that a culprit left out, and the exception that made it do so.
void explain_culprits(Finding& finding, const Evidence& evidence, const CallIndex& index);

}  // namespace llmbench::reports
