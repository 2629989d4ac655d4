#include "engine/text/tokenizer.h"

#include <map>
#include <set>
#include <stdexcept>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "engine/text/byte_alphabet.h"
#include "engine/text/common_words.h"
#include "engine/text/detokenizer.h"

namespace llmbench::engine {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

constexpr const char* whole_text =
    R"({"type": "ByteLevel", "add_prefix_space": false, "use_regex": false})";

std::string before_byte_level(const std::string& step) {
  return fmt::format(R"({{"type": "Sequence", "pretokenizers": [{}, {}]}})", step, whole_text);
}

std::string split_on(const std::string& regex) {
  return before_byte_level(fmt::format(
      R"({{"type": "Split", "behavior": "Isolated", "pattern": {{"Regex": "{}"}}}})", regex));
}

// A tokenizer.json in which a byte's id is its value, and `words` are numbered from 256.
// The other members are JSON fragments.
struct File {
  std::vector<std::string> words;
  std::string merges;
  std::string pre_tokenizer = R"({"type": "ByteLevel", "add_prefix_space": false})";
  std::string in_model = R"("type": "BPE")";
  std::string at_top = R"("version": "1.0")";
  int missing_byte = -1;

  Tokenizer load(const TokenizerConfig& config = {}) const {
    std::vector<std::string> vocabulary;
    const auto add = [&](const std::string& bytes) {
      vocabulary.push_back(fmt::format("{:?}: {}", spell_bytes(bytes), vocabulary.size()));
    };
    for (int byte = 0; byte < 256; ++byte) {
      add(byte == missing_byte ? "<unused>" : std::string{static_cast<char>(byte)});
    }
    for (const std::string& word : words) add(word);
    return Tokenizer::from_json(
        fmt::format(
            R"({{{}, "pre_tokenizer": {}, "model": {{{}, "vocab": {{{}}}, "merges": [{}]}}}})",
            at_top, pre_tokenizer, in_model, fmt::join(vocabulary, ","), merges),
        config);
  }

  std::vector<TokenId> encode(std::string_view text) const { return load().encode(text, false); }
};

TEST(Tokenizer, MergesByRankThenFromTheLeft) {
  const File file{{"bc", "ab", "aa"}, R"("b c", ["a", "b"], "a a")"};
  EXPECT_THAT(file.encode("abc"), ElementsAre('a', 256));
  EXPECT_THAT(file.encode("aaa"), ElementsAre(258, 'a'));
  EXPECT_THAT(file.encode("aab"), ElementsAre('a', 257));
  EXPECT_THAT(file.encode(""), IsEmpty());
}

TEST(Tokenizer, NeitherTruncatesNorPads) {
  const File file{.at_top =
                      R"("truncation": {"max_length": 1}, "padding": {"strategy": {"Fixed": 8}})"};
  EXPECT_THAT(file.encode("ab"), ElementsAre('a', 'b'));
}

TEST(Tokenizer, DoesNotMergeAcrossWords) {
  const File file{{"a ", " b"}, R"("a Ġ", "Ġ b")"};
  EXPECT_THAT(file.encode("a b"), ElementsAre('a', 257));
}

TEST(Tokenizer, DropsAMissingByteAndMergesAcrossIt) {
  const File file{.words = {"!?"}, .merges = R"("! ?")", .missing_byte = 4};
  EXPECT_THAT(file.encode("!\4?"), ElementsAre(256));
  EXPECT_THAT(file.encode("\4"), IsEmpty());
}

TEST(Tokenizer, IsolatesDigits) {
  File file{{"12", "2a"}, R"("2 a", "1 2")"};
  file.pre_tokenizer = before_byte_level(R"({"type": "Digits", "individual_digits": true})");
  EXPECT_THAT(file.encode("12a"), ElementsAre('1', '2', 'a'));
  file.pre_tokenizer = before_byte_level(R"({"type": "Digits", "individual_digits": false})");
  EXPECT_THAT(file.encode("12a"), ElementsAre(256, 'a'));
}

TEST(Tokenizer, SplitsOnARegex) {
  const File file{{"11"}, R"("1 1")", split_on(R"(\\p{N}{1,3})")};
  EXPECT_THAT(file.encode("1111x"), ElementsAre(256, '1', '1', 'x'));
}

TEST(Tokenizer, AddsAPrefixSpaceWhereThereIsNone) {
  const File file{.pre_tokenizer = R"({"type": "ByteLevel", "add_prefix_space": true})"};
  EXPECT_THAT(file.encode("a"), ElementsAre(' ', 'a'));
  EXPECT_THAT(file.encode(" a"), ElementsAre(' ', 'a'));
}

TEST(Tokenizer, TakesKnownWordsWholeWhenMergesAreIgnored) {
  File file{{"abc"}};
  EXPECT_THAT(file.encode("abc"), ElementsAre('a', 'b', 'c'));
  file.in_model = R"("ignore_merges": true)";
  EXPECT_THAT(file.encode("abc"), ElementsAre(256));
}

TEST(Tokenizer, ComposesCharactersUnderNfc) {
  const File file{.at_top = R"("normalizer": {"type": "NFC"})"};
  EXPECT_THAT(file.encode("e\u0301"), ElementsAre(0xC3, 0xA9));
  EXPECT_EQ(file.encode("q\u0307\u0323"), File().encode("q\u0323\u0307"));
  EXPECT_EQ(file.encode("\u1100\u1161\u11A7"), File().encode("\uAC00\u11A7"));
}

TEST(Tokenizer, MatchesTheLongestAddedTokenAndHidesSpecialOnes) {
  const Tokenizer tokenizer = File{.at_top = R"("added_tokens": [
      {"id": 256, "content": "<a>", "special": true}, {"id": 257, "content": "<a>b"}])"}
                                  .load();
  EXPECT_THAT(tokenizer.encode("<<a><a>b<a", false), ElementsAre('<', 256, 257, '<', 'a'));
  EXPECT_EQ(tokenizer.size(), 258);
  EXPECT_EQ(tokenizer.bytes(' '), " ");
  EXPECT_EQ(tokenizer.bytes(257), "<a>b");
  for (const TokenId hidden : {256, 258, -1}) EXPECT_EQ(tokenizer.bytes(hidden), "");
}

TEST(Tokenizer, RejectsAnAddedTokenThatTheModelLacks) {
  const Tokenizer whole =
      File{.at_top = R"("added_tokens": [{"id": 256, "content": "<a>"}])"}.load();
  EXPECT_EQ(whole.within(300).size(), 257);
  EXPECT_EQ(whole.within(100).size(), 256);
  EXPECT_THAT(whole.within(256).encode("a", false), ElementsAre('a'));
  EXPECT_THROW(whole.within(256).encode("<a>", false), std::invalid_argument);
}

TEST(Tokenizer, TakesItsEndTokenFromTheConfiguration) {
  const auto end_token = [](const char* config) {
    return File{{"</s>", "<end>"}}.load(TokenizerConfig::parse(config, std::nullopt)).end_token();
  };
  EXPECT_EQ(end_token(R"({"eos_token": {"content": "<end>"}, "add_eos_token": false})"), 257);
  EXPECT_EQ(end_token(R"({"tokenizer_class": "LlamaTokenizerFast"})"), 256);
  EXPECT_EQ(end_token(R"({"tokenizer_class": "LlamaTokenizer", "eos_token": null})"), std::nullopt);
  EXPECT_THAT(
      [&] { end_token(R"({"eos_token": 2})"); },
      ThrowsMessage<std::runtime_error>("tokenizer_config.json: eos_token must be a string"));
}

TEST(Tokenizer, AppliesTheTemplateOnRequest) {
  const Tokenizer tokenizer = File{.at_top = R"("post_processor": {"type": "TemplateProcessing",
      "single": [{"SpecialToken": {"id": "s"}}, {"Sequence": {"id": "A"}},
                 {"SpecialToken": {"id": "e"}}],
      "special_tokens": {"s": {"ids": [1]}, "e": {"ids": [2]}}})"}
                                  .load();
  EXPECT_THAT(tokenizer.encode("a", true), ElementsAre(1, 'a', 2));
  EXPECT_THAT(tokenizer.encode("a", false), ElementsAre('a'));
}

// In quadratic time, each of these would outlast the test's time limit.
TEST(Tokenizer, EncodesMegabyteRuns) {
  constexpr size_t size = 1 << 20;
  const Tokenizer tokenizer =
      File{.words = {"aa", "  "},
           .merges = R"("a a", "Ġ Ġ")",
           .pre_tokenizer = split_on(R"(\\p{L}+|\\p{N}|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+)"),
           .at_top = R"("normalizer": {"type": "NFC"})"}
          .load();
  EXPECT_EQ(tokenizer.encode(std::string(size, 'a'), false).size(), size / 2);
  EXPECT_EQ(tokenizer.encode(std::string(size, ' '), false).size(), size / 2);
  EXPECT_EQ(tokenizer.encode(std::string(size, '7'), false).size(), size);
  const Tokenizer bloom =
      File{.pre_tokenizer = split_on(R"( ?[^(\\s|[.,])]+)"),
           .at_top = R"("added_tokens": [{"id": 256, "content": "\n", "rstrip": true}])"}
          .load();
  EXPECT_EQ(bloom.encode(std::string(size, ' '), false).size(), size);
  EXPECT_EQ(bloom.encode(std::string(size, '\n'), false).size(), size);
  std::string marks;
  while (marks.size() < size) marks += "\u0307\u0323";
  EXPECT_EQ(tokenizer.encode(marks, false).size(), size);
}

TEST(Tokenizer, RejectsInvalidUtf8) {
  const Tokenizer tokenizer = File().load();
  for (const char* text : {"\x80", "a\xC3", "\xC0\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80"}) {
    EXPECT_THROW(tokenizer.encode(text, false), std::invalid_argument);
  }
}

TEST(Tokenizer, NamesWhatIsUnsupportedOrDamaged) {
  const std::map<std::string, File> files = {
      {"model WordPiece", {.in_model = R"("type": "WordPiece")"}},
      {"ByteLevel with byte_fallback", {.in_model = R"("byte_fallback": true)"}},
      {"dropout", {.in_model = R"("dropout": 0.1)"}},
      {"end_of_word_suffix", {.in_model = R"("end_of_word_suffix": "</w>")"}},
      {"unk_token '<unk>'", {.in_model = R"("unk_token": "<unk>")", .missing_byte = 4}},
      {"Metaspace", {.pre_tokenizer = R"({"type": "Metaspace"})"}},
      {"without ByteLevel", {.pre_tokenizer = "null"}},
      {R"('\h' in Split pattern)", {.pre_tokenizer = split_on(R"(\\h+)")}},
      {"'&&' in Split pattern", {.pre_tokenizer = split_on("[a-z&&b]")}},
      {"'[^' in Split pattern", {.pre_tokenizer = split_on("[a[^b]]")}},
      {"'(?i:ss' in Split pattern", {.pre_tokenizer = split_on("(?i:a|ss)")}},
      {"'}?' in Split pattern", {.pre_tokenizer = split_on("a{2}?")}},
      {"nested too deeply", {.merges = std::string(99, '[')}},
      {"missing closing parenthesis", {.pre_tokenizer = split_on("(a")}},
      {"normalizer NFKC", {.at_top = R"("normalizer": {"type": "NFKC"})"}},
      {"RobertaProcessing", {.at_top = R"("post_processor": {"type": "RobertaProcessing"})"}},
      {"decoder Strip", {.at_top = R"("decoder": {"type": "Strip"})"}},
      {"single_word",
       {.at_top = R"("added_tokens": [{"id": 256, "content": "<a>", "single_word": true}])"}},
      {"should have id 256", {.at_top = R"("added_tokens": [{"id": 300, "content": "<a>"}])"}},
      {"invalid id", {.at_top = R"("added_tokens": [{"id": -1, "content": "<a>"}])"}},
      {"token 'ab'", {.merges = R"("a b")"}},
      {"not a pair", {.merges = R"("a b c")"}},
      {"tokenizer.json: damaged", {.merges = ","}},
  };
  for (const auto& entry : files) {
    EXPECT_THAT([&] { entry.second.load(); },
                ThrowsMessage<std::runtime_error>(HasSubstr(entry.first)));
  }
}

// What each byte's push returns, and then what flush returns.
std::vector<std::string> stream(std::vector<std::string> stops, std::string_view bytes) {
  Detokenizer detokenizer(File().load(), std::move(stops), {});
  std::vector<std::string> pieces;
  for (const char byte : bytes) pieces.push_back(detokenizer.push(static_cast<uint8_t>(byte)));
  pieces.push_back(detokenizer.flush());
  return pieces;
}

TEST(Detokenizer, HoldsAnUnfinishedCharacter) {
  EXPECT_THAT(stream({}, "a€"), ElementsAre("a", "", "", "€", ""));
}

TEST(Detokenizer, ReplacesInvalidBytes) {
  EXPECT_THAT(stream({}, "\xFF\xE2\x82!\xED\xA0\xF0\x9F"),
              ElementsAre("\uFFFD", "", "", "\uFFFD!", "", "\uFFFD\uFFFD", "", "", "\uFFFD"));
}

TEST(Detokenizer, ReleasesAFalseStartOfAStopString) {
  EXPECT_THAT(stream({"END"}, "ENxEE"), ElementsAre("", "", "ENx", "", "E", "E"));
}

TEST(Detokenizer, StopsAcrossTokensAndStaysStopped) {
  EXPECT_THAT(stream({"aab"}, "aaabc"), ElementsAre("", "", "a", "", "", ""));
}

TEST(Detokenizer, CutsAtTheEarliestStopInsideAToken) {
  Detokenizer detokenizer(File{{"one.two!"}}.load(), {"!", "."}, {});
  EXPECT_FALSE(detokenizer.stopped());
  EXPECT_EQ(detokenizer.push(256), "one");
  EXPECT_TRUE(detokenizer.stopped());
  EXPECT_EQ(detokenizer.flush(), "");
}

TEST(Detokenizer, RejectsStopStringsThatCannotMatch) {
  EXPECT_THROW(Detokenizer(File().load(), {""}, {}), std::invalid_argument);
  EXPECT_THROW(Detokenizer(File().load(), {"\xC3"}, {}), std::invalid_argument);
}

TEST(CommonWords, AreDistinctAndLowerCase) {
  const std::set<std::string_view> words(common_words().begin(), common_words().end());
  EXPECT_EQ(words.size(), 256U);
  for (const auto word : words) EXPECT_THAT(std::string(word), testing::MatchesRegex("[a-z]+"));
}

}  // namespace
}  // namespace llmbench::engine
