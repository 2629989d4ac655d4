#include "engine/server/openai_request.h"

#include <algorithm>
#include <climits>
#include <random>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace llmbench::engine {
namespace {

using nlohmann::json;

constexpr size_t max_nesting = 32;
constexpr size_t max_stop_strings = 64;
constexpr size_t max_stop_bytes = 1024;

RequestError invalid(const std::string& field, std::string_view problem) {
  return {400, fmt::format("'{}' {}", field, problem), field};
}

// Typed access to an object's fields. Null counts as absent, as it does for OpenAI.
class Fields {
 public:
  explicit Fields(const json& object) : object_(object) {}

  const json* find(const char* name) const {
    const auto field = object_.find(name);
    return field != object_.end() && !field->is_null() ? &*field : nullptr;
  }

  const json& require(const char* name) const {
    if (const json* field = find(name)) return *field;
    throw invalid(name, "is required");
  }

  bool flag(const char* name) const {
    const json* field = find(name);
    if (field != nullptr && !field->is_boolean()) throw invalid(name, "must be true or false");
    return field != nullptr && field->get<bool>();
  }

  float number(const char* name, float fallback, double least, double most) const {
    const json* field = find(name);
    if (field == nullptr) return fallback;
    if (!field->is_number() || field->get<double>() < least || field->get<double>() > most) {
      throw invalid(name, fmt::format("must be a number from {} to {}", least, most));
    }
    return field->get<float>();
  }

  std::optional<int> whole_number(const char* name, int least) const {
    const json* field = find(name);
    if (field == nullptr) return std::nullopt;
    const double value = field->is_number() ? field->get<double>() : 0.5;
    if (value != std::floor(value) || value < least || value > INT_MAX) {
      throw invalid(name, fmt::format("must be a whole number from {} to {}", least, INT_MAX));
    }
    return static_cast<int>(value);
  }

 private:
  const json& object_;
};

// nlohmann's own hook for this takes quadratic time.
bool nests_too_deeply(std::string_view text) {
  bool quoted = false;
  for (size_t i = 0, depth = 0; i < text.size(); ++i) {
    const char byte = text[i];
    if (byte == '\\') ++i;
    if (byte == '"') quoted = !quoted;
    if (!quoted && (byte == '[' || byte == '{') && ++depth > max_nesting) return true;
    if (!quoted && (byte == ']' || byte == '}') && depth > 0) --depth;
  }
  return false;
}

json parse_object(std::string_view body) {
  if (nests_too_deeply(body)) throw RequestError(400, "the JSON is nested too deeply");
  try {
    json document = json::parse(body);
    if (!document.is_object()) throw RequestError(400, "the body must be a JSON object");
    return document;
  } catch (const json::exception& error) {
    throw RequestError(400, fmt::format("the body is not valid JSON: {:.200}", error.what()));
  }
}

void refuse_unsupported(const Fields& fields, Endpoint endpoint) {
  const auto asks_for_something = [](const json& value) {
    return !(value == false || value == 0 || value == json::array() || value == json::object() ||
             value == json::object({{"type", "text"}}));
  };
  for (const char* name : {"logprobs",
                           "top_logprobs",
                           "prompt_logprobs",
                           "logit_bias",
                           "echo",
                           "suffix",
                           "tools",
                           "functions",
                           "response_format",
                           "min_p",
                           "min_tokens",
                           "stop_token_ids",
                           "use_beam_search",
                           "bad_words",
                           "allowed_token_ids",
                           "include_stop_str_in_output",
                           "truncate_prompt_tokens",
                           "structured_outputs",
                           "guided_choice",
                           "guided_grammar",
                           "guided_json",
                           "guided_regex",
                           "chat_template",
                           "chat_template_kwargs",
                           "continue_final_message",
                           "documents",
                           "prompt_embeds"}) {
    const json* value = fields.find(name);
    if (value != nullptr && asks_for_something(*value)) throw invalid(name, "is not supported");
  }
  // For completions, zero asks for the log-probability of the chosen token.
  if (const json* count = fields.find("logprobs"); count != nullptr && count->is_number()) {
    throw invalid("logprobs", "is not supported");
  }
  for (const auto& [name, usual] : {std::pair{"add_generation_prompt", true},
                                    {"add_special_tokens", endpoint == Endpoint::completions},
                                    {"skip_special_tokens", true}}) {
    if (fields.find(name) != nullptr && fields.flag(name) != usual)
      throw invalid(name, fmt::format("must be {}", usual));
  }
  for (const char* name : {"n", "best_of"}) {
    if (fields.whole_number(name, 1).value_or(1) != 1) throw invalid(name, "must be 1");
  }
  if (endpoint == Endpoint::chat && fields.find("prompt") != nullptr) {
    throw invalid("prompt", "belongs to /v1/completions; chat takes 'messages'");
  }
}

std::string message_text(const json& content) {
  if (content.is_string()) return content;
  if (!content.is_array()) throw invalid("messages", "must have text as their content");
  std::string text;
  for (const json& part : content) {
    const json* piece = Fields(part).find("text");
    if (piece == nullptr || !piece->is_string()) throw invalid("messages", "may hold only text");
    if (&part != &content.front()) text += '\n';
    text += piece->get_ref<const std::string&>();
  }
  return text;
}

std::vector<TokenId> chat_prompt(const json& messages, const ServedModel& model) {
  if (!model.chat_format) throw RequestError(400, model.why_no_chat, "messages");
  if (!messages.is_array() || messages.empty())
    throw invalid("messages", "must be a non-empty list");
  std::vector<ChatMessage> chat;
  for (const json& message : messages) {
    const json* role = Fields(message).find("role");
    const json* content = Fields(message).find("content");
    if (role == nullptr || !role->is_string() || content == nullptr) {
      throw invalid("messages", "must each have a role and content");
    }
    if (const json* calls = Fields(message).find("tool_calls"); calls != nullptr && !calls->empty())
      throw invalid("messages", "may not hold tool_calls");
    chat.push_back({*role, message_text(*content)});
  }
  return model.tokenizer.encode(model.chat_format->render(chat), false);
}

std::vector<TokenId> plain_prompt(const json& given, const ServedModel& model) {
  const bool batch_of_one = given.is_array() && given.size() == 1 && !given[0].is_number();
  const json& prompt = batch_of_one ? given[0] : given;
  if (prompt.is_string()) return model.tokenizer.encode(prompt.get_ref<const std::string&>(), true);
  const auto is_token = [&](const json& id) {
    return id.is_number_unsigned() && id.get<uint64_t>() < static_cast<uint64_t>(model.vocab_size);
  };
  if (!prompt.is_array() || !std::all_of(prompt.begin(), prompt.end(), is_token)) {
    throw invalid("prompt", fmt::format("must be one string, or one list of token ids below {}",
                                        model.vocab_size));
  }
  return prompt.get<std::vector<TokenId>>();
}

int output_limit(const Fields& fields, Endpoint endpoint, size_t prompt_tokens, int max_length) {
  const char* name = fields.find("max_completion_tokens") ? "max_completion_tokens" : "max_tokens";
  const char* prompt_field = endpoint == Endpoint::chat ? "messages" : "prompt";
  const int64_t room = max_length - static_cast<int64_t>(prompt_tokens);
  const int64_t by_default = endpoint == Endpoint::chat ? room : std::min<int64_t>(16, room);
  const int64_t wanted = fields.whole_number(name, 1).value_or(std::max<int64_t>(by_default, 1));
  if (wanted > room) {
    throw RequestError(400,
                       fmt::format("the maximum context length is {} tokens, but the request needs "
                                   "{}: {} of prompt and {} of output",
                                   max_length, prompt_tokens + wanted, prompt_tokens, wanted),
                       room > 0 ? name : prompt_field);
  }
  return static_cast<int>(wanted);
}

SamplingParams sampling_params(const Fields& fields) {
  return {.repetition_penalty = fields.number("repetition_penalty", 1, 1e-6, 1e6),
          .frequency_penalty = fields.number("frequency_penalty", 0, -2, 2),
          .presence_penalty = fields.number("presence_penalty", 0, -2, 2),
          .temperature = fields.number("temperature", 1, 0, 1e6),
          .top_k = std::max(0, fields.whole_number("top_k", -1).value_or(0)),
          .top_p = fields.number("top_p", 1, 1e-30, 1)};
}

uint64_t seed_of(const Fields& fields) {
  thread_local std::mt19937_64 unseeded(std::random_device{}());
  const json* seed = fields.find("seed");
  if (seed == nullptr) return unseeded();
  if (!seed->is_number_integer()) throw invalid("seed", "must be a whole number");
  return seed->get<uint64_t>();
}

std::vector<std::string> stop_strings(const Fields& fields) {
  const json* stop = fields.find("stop");
  if (stop == nullptr) return {};
  const auto usable = [](const json& text) {
    if (!text.is_string()) return false;
    const size_t bytes = text.get_ref<const std::string&>().size();
    return bytes > 0 && bytes <= max_stop_bytes;
  };
  // A lone string iterates as a list of one.
  if (stop->is_object() || stop->size() > max_stop_strings ||
      !std::all_of(stop->begin(), stop->end(), usable)) {
    throw invalid("stop", fmt::format("must be up to {} strings, each of 1 to {} bytes",
                                      max_stop_strings, max_stop_bytes));
  }
  return {stop->begin(), stop->end()};
}

}  // namespace

CompletionRequest parse_completion_request(Endpoint endpoint, std::string_view body,
                                           const ServedModel& model) {
  const json document = parse_object(body);
  const Fields fields(document);
  if (const json* name = fields.find("model"); name != nullptr && *name != model.name) {
    throw RequestError(404, fmt::format("no such model; this server has '{}'", model.name),
                       "model");
  }
  refuse_unsupported(fields, endpoint);

  CompletionRequest parsed{.stream = fields.flag("stream"),
                           .return_token_ids = fields.flag("return_token_ids")};
  if (const json* options = fields.find("stream_options")) {
    if (!options->is_object()) throw invalid("stream_options", "must be an object");
    parsed.include_usage = Fields(*options).flag("include_usage");
  }
  Request& request = parsed.request;
  request.sampling = sampling_params(fields);
  request.seed = seed_of(fields);
  request.stop = stop_strings(fields);
  request.ignore_eos = fields.flag("ignore_eos");
  request.prompt = endpoint == Endpoint::chat ? chat_prompt(fields.require("messages"), model)
                                              : plain_prompt(fields.require("prompt"), model);
  if (request.prompt.empty()) throw invalid("prompt", "must not be empty");
  request.max_tokens = output_limit(fields, endpoint, request.prompt.size(), model.max_length);
  return parsed;
}

}  // namespace llmbench::engine
