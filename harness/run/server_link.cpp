#include "harness/run/server_link.h"

#include <algorithm>

#include "harness/load/api/body_template.h"
#include "harness/load/api/http_protocol.h"
#include "harness/load/api/openai.h"
#include "harness/load/api/triton_generate.h"
#include "harness/load/grpc/triton.h"
#include "harness/run/text_guard.h"
#include "harness/scenario/proxy.h"
#include "harness/scenario/secrets.h"
#include "reports/readers/run_folder.h"

namespace llmbench::harness {
namespace {

std::vector<std::string> all_secrets(const Api& api, const std::string& url,
                                     std::vector<std::string> secrets) {
  std::ranges::move(secrets_in_environment(), std::back_inserter(secrets));
  secrets.insert(secrets.end(), api.secrets.begin(), api.secrets.end());
  if (api.kind == ApiKind::standard_input) return secrets;
  if (const auto proxy = choose_proxy(parse_url(url), api.route))
    secrets.push_back(proxy->authorization);
  return secrets;
}

}  // namespace

ServerLink::ServerLink(EventLoop& loop, const Scenario& scenario, const std::string& url,
                       const std::vector<std::string>& servers_secrets)
    : loop_(loop), scenario_(scenario), redactor_(all_secrets(scenario.api, url, servers_secrets)) {
  const Api& api = scenario.api;
  if (api.kind == ApiKind::standard_input) {
    console_.emplace(loop, api.terminal);
    return;
  }
  Url address = parse_url(url);
  // OpenAI's paths bring their own.
  if (address.ends_in_v1 && !api.is_openai()) address.base_path += "/v1";
  client_.emplace(loop, address, api.headers, api.route);
  if (api.kind != ApiKind::triton_grpc) return;
  grpc::require_messages();
  auto triton = std::make_unique<grpc::TritonProtocol>(loop, address, api);
  examine_ = [this, &protocol = *triton](const ReadinessProbe::OnExamined& on_end) {
    protocol.examine([this, on_end](const auto& state) {
      const std::string obstacle = redactor_.hide(state.obstacle);
      if (state.hopeless) throw std::runtime_error("the server cannot be used: " + obstacle);
      on_end(obstacle, state.unreachable);
    });
  };
  protocol_ = std::move(triton);
}

// For a run that ends with an error.
ServerLink::~ServerLink() {
  finish_log();
}

bool ServerLink::is_already_served() {
  if (!examine_) return client_ && harness::is_already_served(loop_, *client_);
  const auto ready = std::make_shared<std::optional<bool>>();
  examine_([ready](const std::string& obstacle, bool) { *ready = obstacle.empty(); });
  loop_.at(now_ns() + 1'000'000'000, [ready] { *ready = ready->value_or(false); });
  loop_.run_until([&] { return ready->has_value(); });
  protocol_->close();
  return **ready;
}

StandardStreams ServerLink::streams_for_server() const {
  return console_ ? console_->program_ends() : StandardStreams{};
}

void ServerLink::start_probing(const std::filesystem::path& log, pid_t root) {
  log_ = log;
  has_log_ = root != 0 || std::filesystem::exists(log);
  if (client_) {
    probe_.emplace(loop_, scenario_, log, *client_, examine_);
    return;
  }
  auto dialogue = std::make_unique<Dialogue>(
      scenario_.api.prompt, [this](std::string_view line) { console_->type(line); });
  console_->start(log, std::bind_front(&Dialogue::hear, dialogue.get()));
  probe_.emplace(loop_, scenario_, log, *dialogue, root);
  protocol_ = std::move(dialogue);
}

std::optional<std::string> ServerLink::model() const {
  const Api& api = scenario_.api;
  return api.model || !api.is_openai() ? api.model : first_listed_model(probe_->description());
}

std::unique_ptr<HttpFormat> ServerLink::make_format() const {
  const Api& api = scenario_.api;
  if (api.is_openai()) return openai_format(api, model());
  if (api.kind == ApiKind::http) return template_format(api);
  return triton_format(api, probe_->description());
}

Protocol& ServerLink::open_protocol() {
  hide_secrets();  // servers print their arguments as they start
  if (!protocol_) protocol_ = std::make_unique<HttpProtocol>(*client_, make_format());
  guard_ = std::make_unique<TextGuard>(std::move(protocol_), scenario_, redactor_, log_, has_log_);
  return *guard_;
}

void ServerLink::finish_log() {
  if (console_) console_->stop();
  redact_folder(false);
  has_log_ = false;
}

void ServerLink::redact_folder(bool server_runs) {
  if (!has_log_) return;
  log_redacted_to_ = redactor_.overwrite(log_, server_runs, log_redacted_to_);
  redactor_.overwrite_evidence(log_.parent_path(),
                               log_.parent_path() / reports::run_folder::traces);
  if (guard_) guard_->scrub();
}

}  // namespace llmbench::harness
