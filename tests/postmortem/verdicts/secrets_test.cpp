#include <gmock/gmock.h>

#include "reports/model/log_secrets.h"
#include "reports/render/html/page.h"
#include "reports/render/render.h"
#include "tests/postmortem/verdicts/logged_job.h"

namespace llmbench::test {
namespace {

TEST(LoggedSecrets, AreMaskedHoweverTheyAreGiven) {
  const std::map<std::string, std::string> lines{
      {"vllm serve m --api-key hunter22 --tp 2", "vllm serve m --api-key *** --tp 2"},
      {"['x', '--api-key', 'hunter22', '-v']", "['x', '--api-key', '***', '-v']"},
      {"A(api_key='hunter 2', hf_token=None)", "A(api_key='***', hf_token=None)"},
      {"{'api_key': ['hunter22']}", "{'api_key': ['***']}"},
      {"A(api_key=['ab', 'hunter22'], m='x')", "A(api_key=['***', '***'], m='x')"},
      {R"({"api_key":["hunter22","hunter 3"],"m":"x"})", R"({"api_key":["***","***"],"m":"x"})"},
      {"{'api_key': 'hunter22', 'model': 'x'}", "{'api_key': '***', 'model': 'x'}"},
      {"api_key=['hunter22', 'hunt", "api_key=['***', '***"},
      {"--api-key hunter22 hunter33 --tp 2", "--api-key *** *** --tp 2"},
      {"['--api-key', 'hunter22', 'hunter33', '-v']", "['--api-key', '***', '***', '-v']"},
      {"--api-key hunter22 org/llama-3 failed", "--api-key *** org/llama-3 failed"},
      {R"x(api_key: Some("hunter2") })x", R"x(api_key: Some("***") })x"},
      {"api_key = 'hunter22'", "api_key = '***'"},
      {"authorization: bearer hunter22", "authorization: bearer ***"},
      {"(b'authorization', b'Bearer hunter22')", "(b'authorization', b'Bearer ***')"},
      {"HF_TOKEN=abcdefg x", "HF_TOKEN=*** x"},
      {"Authorization: Bearer abcdefg", "Authorization: Bearer ***"},
      {"https://u:pw@h/x", "https://u:***@h/x"},
      {"bad hf_AbCdEfGhIjKlMnOpQrStU.", "bad ***."},
  };
  for (const auto& [line, masked] : lines) EXPECT_EQ(reports::without_secrets(line), masked);
}

TEST(LoggedSecrets, AreNotSeenInProseOrInWhatIsCutShort) {
  for (const char* line :
       {"Missing key: model.layers", "eos_token='<|endoftext|>'", "tcp://host:1",
        "--api-key --verbose", "", "password=", "password: '", "a://", "--token", "x://@",
        "api_key=[None]", "password: [Errno 2]", "argument --api-key: expected one argument",
        "docker://ubuntu@sha256:12", R"({"url":"http://host:8000","user":"a@b"})"})
    EXPECT_EQ(reports::without_secrets(line), line);
}

TEST(LoggedSecrets, ReachNoReport) {
  const Files files{
      {"job.log", traceback(1, "ValueError: refused api_key='hunter22'") + summary(1, 1, 501)}};
  const reports::Report report = report_on(files);
  const std::string page = reports::render_html(jobs_in(files).at(0), report);
  EXPECT_THAT(page, testing::HasSubstr("error_file")) << "the log's last lines are shown";
  for (const std::string& text :
       {reports::render_text(report), reports::render_json(report), page}) {
    EXPECT_THAT(text, testing::HasSubstr("***"));
    EXPECT_THAT(text, testing::Not(testing::HasSubstr("hunter22")));
  }
}

}  // namespace
}  // namespace llmbench::test
