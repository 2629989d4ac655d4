#include <gtest/gtest.h>

#include "tests/fuzz/bundle.h"
#include "tests/fuzz/targets.h"
#include "tests/support/files.h"

namespace llmbench::fuzz {
namespace {

namespace fs = std::filesystem;

class Seeds : public testing::TestWithParam<size_t> {};

// A seed named found_* once broke something. Any other must be accepted.
TEST_P(Seeds, AreRead) {
  const Target& target = targets.at(GetParam());
  const fs::path folder = fs::path(LLMBENCH_SOURCE_DIR) / "tests/fuzz/seeds" / target.name;
  ASSERT_FALSE(fs::is_empty(folder));
  for (const fs::path& seed : fs::directory_iterator(folder)) {
    size_t accepted = 0;
    EXPECT_NO_THROW(accepted = target.run(test::read_file(seed))) << seed;
    EXPECT_TRUE(accepted > 0 || seed.filename().string().starts_with("found_")) << seed;
  }
}

INSTANTIATE_TEST_SUITE_P(Fuzz, Seeds, testing::Range(size_t{0}, targets.size()),
                         [](const auto& test) { return std::string(targets.at(test.param).name); });

TEST(FuzzBundle, IsWrittenInsideItsFolder) {
  const test::TempDir folder;
  write_pieces(split_bundle("@@ a/b.trace\nxy\n@@ a/b.trace 3\nz\n@@ ../c\nlast\n"), folder / "in");
  EXPECT_EQ(test::read_file(folder / "in/a/b.trace"), std::string("xy\0z", 4));
  EXPECT_EQ(test::read_file(folder / "in/file"), "last\n");
  EXPECT_FALSE(fs::exists(folder / "c"));
}

}  // namespace
}  // namespace llmbench::fuzz
