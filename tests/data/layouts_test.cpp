// What each layout of dataset means, and how a bad row is named.
#include <set>

#include <gmock/gmock.h>

#include "tests/data/reading.h"

namespace llmbench::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

TEST(Dataset, ReadsShareGpt) {
  constexpr std::string_view file = R"([
    {"id": "a", "conversations": [{"from": "system", "value": "Be brief."},
      {"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello", "markdown": {}},
      {"from": "human", "value": "Bye ]}"}]},
    {"id": "b", "conversations": []},
    {"id": "c", "conversations": [{"from": "gpt", "value": "as I said"},
      {"from": "user", "value": "One"}, {"from": "user", "value": "Two"},
      {"from": "observation", "value": "{}"}, {"from": "bing", "value": "Three"}]},
    {"id": "d", "conversations": [{"from": "human", "value": " "}]}])";
  EXPECT_EQ(outcome(file), "[Be brief.] (Hi > Hello) (Bye ]}) | (One\n\nTwo > Three)");
  EXPECT_THAT(
      dataset_of(file).notes,
      ElementsAre("Rows with nothing from the user were passed over: 2, the first at line 5.",
                  StartsWith("Replies before"), StartsWith("Tool calls")));
}

TEST(Dataset, ReadsOpenAiMessagesAndBatches) {
  EXPECT_EQ(outcome(R"(
    {"messages": [{"role": "developer", "content": "S"},
                  {"role": "user", "content": [{"type": "text", "text": "Q"}]}], "max_tokens": 9}
    {"custom_id": "1", "body": {"messages": [{"role": "user", "content": "R"},
                                             {"role": "assistant", "content": null}]}})"),
            "[S] (Q > 9) | (R)");
}

TEST(Dataset, ReadsPromptsUnderVllmsAndAiperfsKeys) {
  EXPECT_EQ(outcome(R"({"prompt": "A", "output_tokens": 10, "max_tokens": 99}
                       {"text": "B", "output_length": "12.0", "image": null}
                       {"texts": ["C"], "max_output_tokens": 7}
                       {"text_input": "D", "input_length": 5})"),
            "(A > 10) | (B > 12) | (C > 7) | (D)");
  EXPECT_EQ(outcome(R"(["A", "B"])"), "(A) | (B)");
}

TEST(Dataset, GathersTurnsAndSessions) {
  EXPECT_EQ(outcome(R"({"session_id": "s", "turns": [{"text": "A"}, {"text": "B", "delay": 20}]}
                       {"turns": ["C", "D"]}
                       {"session_id": "s", "text": "E", "delay": 0.5})"),
            "(A) (+20 B) (+0.5 E) | (C) (D)");
  EXPECT_EQ(outcome(R"({"turns": [{"text": "A", "timestamp": 5}, {"text": "B", "timestamp": 9}]}
                       {"session_id": 1, "timestamp": 7, "input_length": 3}
                       {"session_id": 1, "delay": 2, "input_length": 4})"),
            "@0 (A) (+4 B) | @2 (3) (+2 4)");
}

TEST(Dataset, ReadsMooncakeInOrderOfTime) {
  EXPECT_EQ(
      outcome(R"({"timestamp": 3500, "input_length": 600, "output_length": 7, "hash_ids": [0, 2]}
                       {"timestamp": 500, "input_length": 9, "output_length": 1, "hash_ids": [-1]})"),
      "@0 #18446744073709551615 (9 > 1) | @3000 #0,2 (600 > 7)");
}

TEST(Dataset, ReadsBurstGptWithoutItsFailures) {
  constexpr std::string_view file =
      "Timestamp,Session ID,Elapsed time,Model,Request tokens,Response tokens,Total tokens\n"
      "5.0,s,3,GPT-4,400,18,418\n45.0,,1,GPT-4,1000,0,1000\n118.0,s,2,GPT-4,450,20,470\n";
  EXPECT_EQ(outcome(file), "@0 (400 > 18) | @113000 (450 > 20)");
  EXPECT_THAT(dataset_of(file).notes, ElementsAre(HasSubstr("1, the first at line 3")));
}

TEST(Dataset, ReadsAzuresDatesAndZones) {
  EXPECT_EQ(outcome("TIMESTAMP,ContextTokens,GeneratedTokens\n2024-02-29 23:59:59.9799600,1,2\n"
                    "2024-03-01T05:30:00.5+05:30,3,4\n2024-02-29 19:00:01-0500,5,6\n"
                    "01.03.2024 00:01,7,8\n"),
            "@0 (1 > 2) | @520.04 (3 > 4) | @1020.04 (5 > 6) | @60020.04 (7 > 8)");
}

TEST(Dataset, TakesTheUnitFromTheHeaderOrFromAUnixTime) {
  for (const char* file :
       {"time_s,isl\n1,7\n2.5,7", "Arrival Time (ms),isl\n0,7\n1500,7",
        "offset [µs],isl\n0,7\n1.5e6,7", "time,isl\n1700000000,7\n1700000001.5,7",
        "timestamp,isl\n1700000000000,7\n1700000001500,7"}) {
    EXPECT_EQ(outcome(file), "@0 (7) | @1500 (7)") << file;
    EXPECT_THAT(dataset_of(file).notes, IsEmpty()) << file;
  }
  EXPECT_THAT(dataset_of("time,isl\n0,7").notes, ElementsAre(HasSubstr("read as seconds")));
}

TEST(Dataset, KnowsThatACountHasNoFraction) {
  EXPECT_EQ(outcome("isl;osl\n2.162;1,200"), "(2162 > 1200)");
}

TEST(Dataset, KeepsTheCommasOfATableWithOneColumn) {
  EXPECT_EQ(outcome("prompt\nWell, why?\n\"Hi\" is short\n# Title\n"),
            "(Well, why?) | (\"Hi\" is short) | (# Title)");
}

TEST(Dataset, HasADigestThatEveryFieldChanges) {
  std::set<std::string> digests;
  for (const char* more :
       {R"("isl": 1)", R"("isl": 2)", R"("text": "a")", R"("isl": 1, "osl": 1)",
        R"("isl": 1, "delay": 0)", R"("isl": 1, "timestamp": 0)", R"("isl": 1, "system": "a")",
        R"("isl": 1, "reply": "a")", R"("isl": 1, "hash_ids": [0])"}) {
    EXPECT_TRUE(digests.insert(dataset_of(fmt::format("{{{}}}", more)).digest).second) << more;
  }
}

TEST(Dataset, NamesABadRowByItsLine) {
  const std::pair<const char*, const char*> cases[] = {
      {"{\"prompt\": \"a\"}\n\n{\"prompt\": \"b}\n{}", "data:3: a string is left open"},
      {"{\"prompt\": \"a\"\n{\"prompt\": \"b\"}", "data:1: a bracket is left open"},
      {"[\n{\"prompt\": \"a\"},\n{'prompt': 1}]", "data:3: the row is not valid JSON"},
      {"[\n{\"prompt\": \"a\"},\n", "data:3: the array has no closing"},
      {"{\"prompt\": \"a\"}\nDone.", "data:2: expected a JSON object, not 'Done.'"},
      {R"({"title": "a"})", "data:1: the row has no prompt"},
      {R"({"prompt": true})", "data:1: 'prompt' is not text"},
      {R"({"prompt": [1, 2]})", "data:1: 'prompt' is a list"},
      {R"({"text": "a", "image": "b.png"})", "data:1: 'image' cannot be sent"},
      {R"({"messages": [{"role": "judge", "content": "a"}]})", "data:1: the role 'judge'"},
      {R"({"isl": 1, "hash_ids": [1.5]})", "data:1: 'hash_ids' is '[1.5]'"},
      {R"({"isl": 1, "delay": -1})", "data:1: 'delay' is '-1'"},
      {"prompt,osl\r\"a\rb\",1\rc,many\r", "data:4: 'osl' is 'many', but must be a whole number"},
      {"prompt,osl\na,1\n\"b,2\nc,3\n", "data:3: a quote is left open"},
      {"prompt,osl\na, b,1\n", "data:2: the header has 2 fields and the row has 3"},
      {"time,isl,osl\n0,1,1\n1,2", "data:3: the header has 3 fields and the row has 2"},
      {"time,isl\n0,1\n,2", "data:3: the row has no time"},
      {"time,isl\n0,", "data:2: 'isl' is empty"},
      {"time,isl\nnan,1", "data:2: 'time' is 'nan'"},
      {"time,isl\n1e30,1", "data:2: 'time' is '1e30', but must be within"},
      {"time,isl\n01/02/2024 10:00,1", "data:2: 'time' is '01/02/2024 10:00'"},
      {"time,isl\n2023-02-29 10:00,1", "data:2: 'time' is '2023-02-29 10:00'"},
      {"time,isl\n2024-02-01 10:00,1\n5,1", "data:3: 'time' is '5', but must be a date"},
      {"time;isl\n1.234;1", "data:2: in '1.234', '.' may mark decimals or thousands"},
      {"time;isl\n0.5;1\n1,5;1", "data:3: '1,5' has a ',', but earlier numbers"},
      {"time,isl\n,1\n2,1", "data:3: the row has a time, but line 2 has none"},
      {"time,isl\n# a remark\n#REF!,1", "data:3: 'time' is '#REF!'"},
      {"isl\n1.5", "data:2: 'isl' is '1.5'"},
      {"isl\n10000001", "data:2: 'isl' is '10000001'"},
      {"prompt,Prompt\na,b", "data:1: the header has 'Prompt' twice"},
      {"0,12,5\n1,13,6", "data: no header names a column"},
      {"prompt\n", "data: the file has no requests"},
      {" \n", "data: the file is empty"},
      {"PK\3\4", "data: the file is a workbook"},
      {"version https://git-lfs.github.com/spec/v1", "data: the file is a Git LFS pointer"}};
  for (const auto& [file, message] : cases) EXPECT_THAT(outcome(file), StartsWith(message));
}

TEST(Dataset, RefusesWhatIsMissingOrPastALimit) {
  const TempDir folder;
  const auto refuses = [](const std::filesystem::path& file, const char* message) {
    EXPECT_THAT([&] { harness::read_dataset(file); },
                testing::ThrowsMessage<std::runtime_error>(HasSubstr(message)));
  };
  refuses(folder / "missing", "missing: No such file");
  refuses(folder.path(), "a folder");
  refuses(folder.write("wide", "prompt,osl\n" + std::string(10'000, ',')),
          "wide:2: the row has more");
  const auto sparse = folder.write("sparse", "prompt\na\nb");
  resize_file(sparse, 65 << 20);
  refuses(sparse, "sparse:3: the row is longer than the limit of 64 MiB");
  resize_file(sparse, uint64_t{3} << 30);
  refuses(sparse, "limit of 2 GiB");
}

}  // namespace
}  // namespace llmbench::test
