#pragma once

#include <string>
#include <vector>

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "tests/support/process.h"

namespace llmbench::test {

// For tests of commands that fill a run folder.
class WithRunFolder : public testing::Test {
 protected:
  nlohmann::json report() const { return nlohmann::json::parse(read_file(out / "report.json")); }
  nlohmann::json root_cause() const { return report().at("findings").at(0); }

  // The folder must give the same report wherever it is taken.
  void expect_analyze_agrees(int code, const std::string& text) const {
    const std::filesystem::path moved = scratch / "moved";
    std::filesystem::rename(out, moved);
    const Finished again = run_llmbench({"analyze", moved});
    EXPECT_EQ(std::pair(again.code, again.out), std::pair(code, text));
    EXPECT_EQ(run_llmbench({"analyze", moved, "--format", "json"}).out,
              read_file(moved / "report.json"));
    std::filesystem::rename(moved, out);
  }

  TempDir scratch;
  const std::filesystem::path out = scratch / "a run";
};

}  // namespace llmbench::test
