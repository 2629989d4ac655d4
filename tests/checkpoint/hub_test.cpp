#include "engine/model/checkpoint/hub.h"

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <future>

#include <gmock/gmock.h>

#include "engine/model/checkpoint/builtin.h"
#include "engine/model/checkpoint/hub_settings.h"
#include "tests/checkpoint/mock_hub.h"
#include "tests/support/files.h"

namespace llmbench::engine {
namespace {

namespace fs = std::filesystem;
using test::MockHub;
using testing::AllOf;
using testing::HasSubstr;
using Request = MockHub::Request;
using Reply = MockHub::Reply;

constexpr const char* weights = "0123456789";

bool gets_weights(const Request& request) {
  return request.method == "GET" && request.file == "model.safetensors";
}

void cut_weights_short(const Request& request, Reply& reply) {
  if (!gets_weights(request)) return;
  reply.headers["Content-Length"] = std::to_string(reply.body.size());
  reply.body.resize(4);
}

class Hub : public testing::Test {
 protected:
  Hub() {
    for (const char* name :
         {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE",
          "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", "HF_HUB_DOWNLOAD_TIMEOUT"}) {
      unsetenv(name);
    }
    setenv("HF_HOME", home.path().c_str(), 1);
    setenv("no_proxy", "*", 1);
    serve();
  }

  // Points the client at a new hub that has `files`.
  const MockHub& serve(const MockHub::Tamper& tamper = nullptr) {
    const MockHub& hub = hubs.emplace_back(files, tamper);
    setenv("HF_ENDPOINT", (hub.url() + "/").c_str(), 1);
    return hub;
  }

  static fs::path locate() { return locate_model("owner/model"); }

  static std::string error(const std::string& model = "owner/model") try {
    return "no error: " + locate_model(model);
  } catch (const std::runtime_error& failure) {
    return failure.what();
  }

  // As huggingface_hub's snapshot_download leaves it, but without links.
  void fill_cache() const {
    home.write(repository / "refs/main", MockHub::commit);
    for (const auto& [name, contents] : files) home.write(snapshot / name, contents);
  }

  test::TempDir home;
  fs::path repository = home / "hub/models--owner--model";
  fs::path snapshot = repository / "snapshots" / MockHub::commit;
  MockHub::Files files = {
      {"config.json",
       std::string(generate_builtin_model("builtin:tiny").files.read("config.json").bytes)},
      {"tokenizer.json", "tokenizer"},
      {"tokenizer_config.json", "tokenizer config"},
      {"model.safetensors", weights},
  };
  std::deque<MockHub> hubs;
};

TEST_F(Hub, LeavesFoldersAndBuiltinsAlone) {
  EXPECT_EQ(locate_model("builtin:tiny"), "builtin:tiny");
  EXPECT_EQ(locate_model(home.path()), home.path());
  EXPECT_THAT(error("builtin:tny"), HasSubstr("models are builtin:tiny and builtin:7b"));
  EXPECT_THAT(error(home.write("model.gguf", "")), HasSubstr("is a file in GGUF"));
  EXPECT_THAT(error("random:big/config.json"), HasSubstr("is not a config's file"));
  for (const char* typo : {"", "typo", "./typo", "../typo", "/typo", "a/b/c", "a/b?c", "a--b/c"}) {
    EXPECT_THAT(error(typo), HasSubstr("is not a folder, builtin:tiny, builtin:7b or"));
  }
  EXPECT_TRUE(hubs.back().requests().empty());
}

TEST_F(Hub, DownloadsOnceIntoTheStandardLayout) {
  EXPECT_EQ(locate(), snapshot);
  EXPECT_EQ(test::read_file(repository / "refs/main"), MockHub::commit);
  for (const auto& [name, contents] : files) {
    EXPECT_EQ(fs::read_symlink(snapshot / name), "../../blobs/" + MockHub::etag(contents));
    EXPECT_EQ(test::read_file(snapshot / name), contents);
  }
  EXPECT_TRUE(fs::exists(repository / ".no_exist" / MockHub::commit / "generation_config.json"));

  const MockHub& hub = serve();
  EXPECT_EQ(locate(), snapshot);
  EXPECT_TRUE(hub.requests().empty());
}

TEST_F(Hub, FetchesATokenizerAloneAndTheRestLater) {
  EXPECT_EQ(locate_tokenizer("owner/model"), snapshot / "tokenizer.json");
  for (const Request& request : hubs.back().requests()) EXPECT_EQ(request.file, "tokenizer.json");

  const MockHub& hub = serve();
  EXPECT_EQ(test::read_file(locate_tokenizer("owner/model")), "tokenizer");
  EXPECT_TRUE(hub.requests().empty());
  EXPECT_EQ(test::read_file(locate() / "model.safetensors"), weights);
}

TEST_F(Hub, FetchesNoWeightsForRandomOnesAndTheRestLater) {
  const std::string located = "random:" + snapshot.string();
  EXPECT_EQ(locate_model("random:owner/model"), located);
  EXPECT_EQ(test::read_file(snapshot / "tokenizer.json"), "tokenizer");
  for (const Request& request : hubs.back().requests())
    EXPECT_NE(request.file, "model.safetensors");

  const MockHub& hub = serve();
  EXPECT_EQ(locate_model("random:owner/model"), located);
  EXPECT_TRUE(hub.requests().empty());
  EXPECT_EQ(test::read_file(locate() / "model.safetensors"), weights);
}

TEST_F(Hub, NeedsOnlyAConfigForRandomWeights) {
  files = {{"config.json", files.at("config.json")}};
  serve();
  EXPECT_EQ(locate_model("random:owner/model"), "random:" + snapshot.string());
  EXPECT_THAT(error(), HasSubstr("has no tokenizer.json"));
}

TEST_F(Hub, UsesACompleteSnapshotThatOthersMade) {
  files["generation_config.json"] = "{}";
  fill_cache();
  EXPECT_EQ(locate(), snapshot);
  EXPECT_TRUE(hubs.back().requests().empty());
}

TEST_F(Hub, CompletesAPartialSnapshot) {
  fill_cache();
  fs::remove(snapshot / "tokenizer_config.json");
  EXPECT_EQ(test::read_file(locate() / "tokenizer_config.json"), "tokenizer config");
  EXPECT_TRUE(std::ranges::none_of(hubs.back().requests(), gets_weights));
}

TEST_F(Hub, DoesWithoutOptionalFilesWhenTheHubDoesNotSpeakHttp) {
  fill_cache();
  serve([](const Request&, Reply& reply) { reply.status = 0; });
  EXPECT_EQ(locate(), snapshot);
}

TEST_F(Hub, StaysOfflineWhenTold) {
  setenv("HF_HUB_OFFLINE", "True", 1);
  EXPECT_THAT(error(), HasSubstr("HF_HUB_OFFLINE"));
  fill_cache();
  EXPECT_EQ(locate(), snapshot);
  EXPECT_TRUE(hubs.back().requests().empty());
}

TEST_F(Hub, DownloadsShards) {
  files.erase("model.safetensors");
  serve();
  EXPECT_THAT(error(), HasSubstr("no safetensors"));
  files["model.safetensors.index.json"] =
      R"({"weight_map": {"v": "a.safetensors", "w": "b.safetensors"}})";
  files["a.safetensors"] = "a";
  serve();
  EXPECT_THAT(error(), HasSubstr("has no b.safetensors"));
  files["b.safetensors"] = "b";
  serve();
  EXPECT_EQ(test::read_file(locate() / "b.safetensors"), "b");
}

TEST_F(Hub, KeepsNamesFromTheServerInsideTheCache) {
  serve([](const Request&, Reply& reply) { reply.headers["ETag"] = "../escape"; });
  EXPECT_THAT(error(), HasSubstr("no usable ETag"));
  serve([](const Request&, Reply& reply) { reply.headers["X-Repo-Commit"] = "../escape"; });
  EXPECT_THAT(error(), HasSubstr("no usable X-Repo-Commit"));
  files.erase("model.safetensors");
  files["model.safetensors.index.json"] = R"({"weight_map": {"w": "../a.safetensors"}})";
  serve();
  EXPECT_THAT(error(), HasSubstr("not a plain"));
}

TEST_F(Hub, RefusesAnUnsupportedModelBeforeItsWeights) {
  files["config.json"] = R"({"model_type": "gpt2"})";
  const MockHub& hub = serve();
  EXPECT_THAT(error(), HasSubstr("'gpt2' is not supported"));
  EXPECT_TRUE(std::ranges::none_of(hub.requests(), gets_weights));
}

TEST_F(Hub, ExplainsRefusals) {
  const std::map<int, std::string> advice = {
      {401, "set HF_TOKEN"}, {403, "accept its terms"}, {404, "no such model"}, {503, "HTTP 503"}};
  for (const auto& [status, text] : advice) {
    serve([code = status](const Request&, Reply& reply) { reply = {code}; });
    EXPECT_THAT(error(), AllOf(HasSubstr("'owner/model'"), HasSubstr(text)));
  }
}

TEST_F(Hub, SendsTheTokenToTheHubButNotToItsStorage) {
  home.write("token", "secret\n");
  const MockHub storage(files, [](const Request&, Reply& reply) { reply.headers.clear(); });
  const MockHub& hub = serve([&](const Request& request, Reply& reply) {
    if (request.file != "model.safetensors") return;
    reply = {302,
             {{"Location", storage.url() + "/model.safetensors"},
              {"X-Repo-Commit", MockHub::commit},
              {"X-Linked-Etag", "\"abc\""},
              {"X-Linked-Size", "10"}},
             "Found"};
  });
  EXPECT_EQ(locate(), snapshot);
  EXPECT_EQ(test::read_file(repository / "blobs/abc"), weights);
  for (const Request& request : hub.requests()) EXPECT_EQ(request.authorization, "Bearer secret");
  ASSERT_FALSE(storage.requests().empty());
  for (const Request& request : storage.requests()) EXPECT_EQ(request.authorization, "");
}

TEST_F(Hub, ResumesAnInterruptedDownload) {
  serve(cut_weights_short);
  EXPECT_THAT(error(), HasSubstr("model.safetensors: "));
  EXPECT_FALSE(fs::exists(snapshot / "model.safetensors"));

  const MockHub& hub = serve();
  EXPECT_EQ(test::read_file(locate() / "model.safetensors"), weights);
  EXPECT_EQ(hub.requests().back().range, "bytes=4-");
}

TEST_F(Hub, StartsAgainIfTheServerCannotResume) {
  serve(cut_weights_short);
  EXPECT_THAT(error(), HasSubstr("model.safetensors: "));
  serve([](const Request& request, Reply& reply) {
    if (gets_weights(request)) reply = {.body = weights};
  });
  EXPECT_EQ(test::read_file(locate() / "model.safetensors"), weights);
}

TEST_F(Hub, RejectsAFileOfTheWrongSize) {
  for (const char* body : {"short", "far too long a body"}) {
    serve([body](const Request& request, Reply& reply) {
      if (gets_weights(request)) reply.body = body;
    });
    EXPECT_THAT(error(), HasSubstr("expected 10 bytes"));
  }
  serve();
  EXPECT_EQ(test::read_file(locate() / "model.safetensors"), weights);
}

TEST_F(Hub, GivesUpOnAStalledTransfer) {
  setenv("HF_HUB_DOWNLOAD_TIMEOUT", "1", 1);
  serve([](const Request& request, Reply& reply) {
    if (gets_weights(request)) reply = {.headers = {{"Content-Length", "10"}}, .stall = true};
  });
  EXPECT_THAT(error(), HasSubstr("too slow"));
}

// Each call opens the lock files afresh, so threads contend as processes do.
TEST_F(Hub, ConcurrentCallersShareOneDownload) {
  std::vector<std::future<fs::path>> callers(4);
  for (auto& caller : callers) caller = std::async(std::launch::async, locate);
  for (auto& caller : callers) {
    EXPECT_EQ(test::read_file(caller.get() / "model.safetensors"), weights);
  }
  EXPECT_EQ(std::ranges::count_if(hubs.back().requests(), gets_weights), 1);
}

TEST_F(Hub, ReadsVariablesInTheStandardOrder) {
  const auto after_setting = [](const char* name, const char* value) {
    setenv(name, value, 1);
    return HubSettings::from_environment();
  };
  home.write("token", "stored");
  EXPECT_EQ(after_setting("HF_TOKEN", "given").token, "given");
  unsetenv("HF_HOME");
  EXPECT_EQ(after_setting("XDG_CACHE_HOME", "/xdg").cache, "/xdg/huggingface/hub");
  EXPECT_EQ(after_setting("HF_HOME", "/hf").cache, "/hf/hub");
  EXPECT_EQ(after_setting("HF_HUB_CACHE", "/cache").cache, "/cache");
  EXPECT_THROW(after_setting("HF_HUB_DOWNLOAD_TIMEOUT", "soon"), std::runtime_error);
}

}  // namespace
}  // namespace llmbench::engine
