// Includes point down the table in docs/architecture.md, and never up.
#include <algorithm>
#include <fstream>
#include <map>

#include <gmock/gmock.h>

#include "tests/support/files.h"

namespace llmbench::test {
namespace {

namespace fs = std::filesystem;

// What each part may include beside its own files.
const std::map<std::string, std::vector<std::string>> parts_below{
    {"tools/llmbench/", {"engine/", "harness/", "reports/"}},
    {"tools/tracer/", {"engine/abi/", "reports/trace/"}},
    {"harness/", {"engine/text/", "reports/"}},
    {"reports/", {}},
    {"engine/", {}}};

// As paths from the root. One that is written from the file's own folder is found there.
std::vector<std::string> project_includes(const fs::path& root, const fs::path& file) {
  std::vector<std::string> found;
  std::ifstream source(file);
  for (std::string line; std::getline(source, line);) {
    std::erase(line, ' ');
    if (!line.starts_with("#include")) continue;
    line.erase(0, std::string_view("#include<").size());
    const std::string name = line.substr(0, line.find_first_of("\">"));
    for (const fs::path& place : {file.parent_path() / name, root / name}) {
      if (fs::is_regular_file(place)) found.push_back(fs::relative(place, root));
    }
  }
  return found;
}

std::vector<std::string> upward_includes(const fs::path& root) {
  std::vector<std::string> upward;
  for (const auto& [part, below] : parts_below) {
    for (const fs::path& file : fs::recursive_directory_iterator(root / part)) {
      for (const std::string& header : project_includes(root, file)) {
        const auto holds_it = [&](const std::string& folder) { return header.starts_with(folder); };
        if (holds_it(part) || std::ranges::any_of(below, holds_it)) continue;
        upward.push_back(fs::relative(file, root).string() + " includes " + header);
      }
    }
  }
  return upward;
}

TEST(Includes, PointDown) {
  EXPECT_THAT(upward_includes(LLMBENCH_SOURCE_DIR), testing::IsEmpty());
}

TEST(Includes, ThatPointUpAreFoundHoweverTheyAreWritten) {
  const TempDir root;
  for (const auto& [part, below] : parts_below) root.write(part + "a.h", "");
  root.write("harness/down.h", "#include <vector>\n#include \"reports/a.h\"\n");
  root.write("reports/up.h", "#include \"../harness/a.h\"\n");
  root.write("engine/up.cu", "#  include <reports/a.h>  // why\n");
  EXPECT_THAT(upward_includes(root.path()),
              testing::ElementsAre("engine/up.cu includes reports/a.h",
                                   "reports/up.h includes harness/a.h"));
}

}  // namespace
}  // namespace llmbench::test
