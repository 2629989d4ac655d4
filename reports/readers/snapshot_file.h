// A snapshot as a JSON file.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "reports/model/snapshot.h"

namespace llmbench::reports {

void write_snapshot(const std::filesystem::path& file, const Snapshot& snapshot);

// Empty if there is no such file, or, with a note, if it is damaged.
std::optional<Snapshot> read_snapshot(const std::filesystem::path& file,
                                      std::vector<std::string>& notes);

}  // namespace llmbench::reports
