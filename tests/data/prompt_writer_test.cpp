#include "harness/load/data/prompt_writer.h"

#include <set>

#include <gmock/gmock.h>

#include "tests/support/files.h"

namespace llmbench::harness {
namespace {

using testing::AllOf;
using testing::HasSubstr;

std::string error(const std::string& tokenizer) try {
  return "no error: " + PromptWriter(tokenizer).write(1, 0);
} catch (const std::runtime_error& failure) {
  return failure.what();
}

TEST(PromptWriter, StaysExactAsPiecesAreJoined) {
  for (const PromptWriter& writer : {PromptWriter(), PromptWriter("builtin:tiny")}) {
    std::string text;
    int total = 0;
    for (const int tokens : {0, 1, 512, 0, 512, 13}) {
      writer.append(text, tokens, total);
      total += tokens;
      EXPECT_EQ(writer.count(text), total);
    }
  }
}

TEST(PromptWriter, GivesEachSeedItsOwnStart) {
  const PromptWriter writer;
  std::set<std::string> starts;
  std::set<std::string> first_words;
  constexpr uint64_t seeds = 20'000;
  for (uint64_t seed = 0; seed < seeds; ++seed) {
    starts.insert(writer.write(8, seed));
    first_words.insert(writer.write(1, seed << 32));
  }
  EXPECT_EQ(starts.size(), seeds);
  EXPECT_EQ(first_words.size(), 256);
}

TEST(PromptWriter, WritesAShortTextAsTheStartOfALongOne) {
  const PromptWriter writer;
  EXPECT_THAT(writer.write(512, 7), testing::StartsWith(writer.write(100, 7)));
}

TEST(PromptWriter, CountsAnyBytes) {
  const PromptWriter writer("builtin:tiny");
  EXPECT_EQ(writer.count("a\xFF b\xE2\x82"), writer.count("a\uFFFD b\uFFFD"));
  EXPECT_EQ(writer.count(""), 0);
  EXPECT_EQ(PromptWriter().count("one\ttwo \xFF\n"), 3);
}

TEST(PromptWriter, NamesATokenizerThatItCannotUse) {
  const test::TempDir folder;
  EXPECT_THAT(error("no such thing"), AllOf(HasSubstr("'no such thing'"), HasSubstr("not a file")));
  EXPECT_THAT(error("missing/tokenizer.json"), HasSubstr("not a file, a folder"));
  EXPECT_THAT(error(folder.path()), HasSubstr("tokenizer.json is missing"));
  EXPECT_THAT(error(folder.write("tokenizer.model", "")), HasSubstr("make a tokenizer.json"));
  EXPECT_THAT(error(folder.write("cut.json", "{")), HasSubstr("damaged"));
  EXPECT_THAT(error(folder.write("letters.json", R"({"pre_tokenizer": {"type": "ByteLevel"},
                  "model": {"vocab": {"Ġ": 0, "a": 1, "e": 2, "i": 3, "o": 4}, "merges": []}})")),
              HasSubstr("too few English words"));
}

}  // namespace
}  // namespace llmbench::harness
