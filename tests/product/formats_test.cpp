// What a release stored must open in every later one. The archives in released/ are real run
// folders. Add one for each new format version, and never change those that are there.
#include <cstddef>
#include <fstream>

#include <gmock/gmock.h>

#include "reports/trace/reader.h"
#include "tests/end_to_end/run_folder.h"

namespace llmbench::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

// Sentences may be reworded, and fields may be added. All else is kept.
void expect_to_keep(const json& stored, const json& now) {
  const json values = now.flatten();
  for (const json all = stored.flatten(); const auto& [pointer, value] : all.items()) {
    const auto is_under = [&](const char* key) { return pointer.find(key) != std::string::npos; };
    if (std::ranges::any_of(std::array{"/summary", "/evidence", "/advice", "/notes"}, is_under))
      continue;
    if (value.is_number_float()) {
      EXPECT_NEAR(values.value(pointer, -1.0), value.get<double>(), 1e-6) << pointer;
    } else {
      EXPECT_EQ(values.value(pointer, json()), value) << pointer;
    }
  }
}

class Version1 : public WithRunFolder {
 protected:
  void SetUp() override {
    const std::string archive = LLMBENCH_SOURCE_DIR "/tests/product/released/version-1.tar.gz";
    ASSERT_EQ(run_program({"tar", "-xf", archive, "-C", scratch.path()}).code, 0);
  }

  json stored(const fs::path& file) const { return json::parse(read_file(scratch / file)); }

  void raise_version(const fs::path& file) const {
    json content = stored(file);
    content["version"] = 999;
    scratch.write(file, content.dump());
  }

  static void expect_refusal(const std::vector<std::string>& arguments, const std::string& kind) {
    const Finished result = run_llmbench(arguments);
    EXPECT_EQ(result.code, 2);
    EXPECT_THAT(result.err, testing::ContainsRegex("the " + kind +
                                                   " has format version 999, .* a newer llmbench"));
  }
};

TEST_F(Version1, RunFoldersGiveTheReportsThatTheyGave) {
  for (const auto& [name, code] :
       {std::pair{"healthy", 0}, {"mismatch", 3}, {"stdin", 3}, {"traced", 3}}) {
    SCOPED_TRACE(name);
    const json expected = stored(fs::path(name) / "report.json");
    fs::remove(scratch / name / "report.json");
    const Finished result = run_llmbench({"analyze", scratch / name, "--format", "json"});
    ASSERT_EQ(result.code, code) << result.err;
    expect_to_keep(expected, json::parse(result.out));
  }
}

TEST_F(Version1, AReportServesAsABaseline) {
  const Finished result = run_llmbench(
      {"compare", scratch / "healthy/report.json", scratch / "healthy-again", "--counts-only"});
  EXPECT_EQ(result.code, 0) << result.out << result.err;
}

TEST_F(Version1, TracesAreReadWhole) {
  const Finished result = run_llmbench({"dump", scratch / "mismatch", "--format", "jsonl"});
  std::istringstream lines(result.out);
  std::istringstream expected(read_file(scratch / "mismatch.jsonl"));
  std::string line;
  for (std::string old; std::getline(expected, old);) {
    ASSERT_TRUE(std::getline(lines, line)) << old;
    expect_to_keep(json::parse(old), json::parse(line));
  }
  EXPECT_FALSE(line.empty());
}

TEST_F(Version1, WhatANewerVersionWroteIsRefused) {
  raise_version("healthy/report.json");
  expect_refusal({"compare", scratch / "healthy/report.json", scratch / "healthy-again"}, "report");
  raise_version("healthy/run.json");
  expect_refusal({"analyze", scratch / "healthy"}, "run");

  const fs::path file = trace::list_traces(scratch / "mismatch/traces").at(0);
  const uint32_t version = 999;
  std::fstream(file, std::ios::in | std::ios::out | std::ios::binary)
      .seekp(offsetof(trace::Header, version))
      .write(reinterpret_cast<const char*>(&version), sizeof version);
  expect_refusal({"analyze", file}, "trace");
  expect_refusal({"dump", file}, "trace");
}

}  // namespace
}  // namespace llmbench::test
