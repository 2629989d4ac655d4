#pragma once

#include <string>

#include "reports/model/snapshot.h"

namespace llmbench::reports {

// For people: what each process is doing, with alike threads and alike processes shown once.
std::string render_snapshot(const Snapshot& snapshot);

}  // namespace llmbench::reports
