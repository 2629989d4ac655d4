#include "harness/scenario/api.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include <fmt/core.h>

#include "harness/scenario/params.h"
#include "harness/scenario/placeholders.h"
#include "harness/scenario/yaml/scalars.h"

namespace llmbench::harness {
namespace {

constexpr auto npos = std::string_view::npos;

ApiKind read_kind(const Setting& setting) {
  const auto kind = setting.choice({"openai-chat", "openai-completions", "http", "stdin"});
  if (kind == "http") return ApiKind::http;
  if (kind == "stdin") return ApiKind::standard_input;
  return kind == "openai-chat" ? ApiKind::openai_chat : ApiKind::openai_completions;
}

void refuse_keys_of_other_kinds(const Section& section, const Api& api) {
  const auto allow = [&](std::string_view key, bool allowed, std::string_view kinds) {
    if (allowed || !section.find(key)) return;
    section.fail({key, "kind"}, fmt::format("{} is only for kind {}", key, kinds));
  };
  const bool typed = api.kind == ApiKind::standard_input;
  allow("model", api.is_openai(), "openai-chat or openai-completions");
  allow("headers", !typed, "openai-chat, openai-completions or http");
  for (const char* key : {"path", "body", "text"}) allow(key, api.kind == ApiKind::http, "http");
  for (const char* key : {"prompt", "terminal"}) allow(key, typed, "stdin");
}

// Replaces each ${NAME}. No message shows the value.
std::string expand_variables(const Setting& setting) {
  const std::string written = setting.verbatim();
  std::string_view rest = written;
  std::string expanded;
  for (size_t start = 0; (start = rest.find("${")) != npos;) {
    const size_t end = rest.find('}', start);
    if (end == npos) setting.fail("a ${ is never closed; write a variable as ${NAME}");
    const std::string name(rest.substr(start + 2, end - start - 2));
    const char* value = std::getenv(name.c_str());  // NOLINT(concurrency-mt-unsafe)
    if (value == nullptr) {
      setting.fail(fmt::format("the environment variable {} is not set", yaml::excerpt(name)));
    }
    expanded.append(rest.substr(0, start)).append(value);
    rest.remove_prefix(end + 1);
  }
  return expanded.append(rest);
}

bool is_header_name(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](char byte) {
    return std::isalnum(static_cast<unsigned char>(byte)) != 0 ||
           std::string_view("!#$%&'*+-.^_`|~").find(byte) != npos;
  });
}

Headers read_headers(const Setting& setting) {
  if (!setting.node.is_map()) setting.fail("expected a map, as in {Name: value}");
  Headers headers;
  for (const auto& [name, node] : setting.node.entries) {
    if (!is_header_name(name.text)) {
      name.origin.fail(
          fmt::format("{}: {} is not a header's name", setting.path, yaml::excerpt(name.text)));
    }
    const Setting header{node, fmt::format("{}.{}", setting.path, name.text)};
    const std::string lower = yaml::to_lower(name.text);
    if (lower == "content-length" || lower == "transfer-encoding") {
      header.fail("llmbench frames each request itself; remove this header");
    }
    const std::string value(yaml::trim(expand_variables(header)));
    if (std::ranges::any_of(value, [](char byte) { return byte < ' ' || byte > '~'; })) {
      header.fail("a header's value must be printable ASCII, with no line break");
    }
    headers.emplace_back(name.text, value);
  }
  return headers;
}

bool holds_prompt(const yaml::TreeNode& node) {
  return mentions(node.text, prompt_placeholder) || std::ranges::any_of(node.items, holds_prompt) ||
         std::ranges::any_of(node.entries, holds_prompt, &yaml::Entry::value);
}

std::string read_body(const Setting& setting) {
  if (!setting.node.is_map()) setting.fail_expecting(R"(a map such as {inputs: "{prompt}"})");
  if (!holds_prompt(setting.node))
    setting.fail("no value holds {prompt}, so no prompt would be sent");
  return read_as_json(setting);
}

JsonPath read_json_path(const Setting& setting) {
  constexpr size_t most_digits = 9;
  constexpr std::string_view expected = "a path such as results[0].generation or \"[0].text\"";
  if (!setting.node.is_scalar()) setting.fail_expecting(expected);
  JsonPath path{setting.text()};
  for (std::string_view rest = path.written; !rest.empty();) {
    if (rest.starts_with('[')) {
      const size_t end = rest.find(']');
      const std::string index(rest.substr(1, end - 1));
      if (end == npos || !yaml::is_digits(index) || index.size() > most_digits) {
        setting.fail_expecting(expected);
      }
      path.steps.emplace_back(std::stoul(index));
      rest.remove_prefix(end + 1);
    } else {
      if (rest.starts_with('.')) rest.remove_prefix(1);
      const std::string_view key = rest.substr(0, rest.find_first_of(".[]"));
      if (key.empty()) setting.fail_expecting(expected);
      path.steps.emplace_back(std::string(key));
      rest.remove_prefix(key.size());
    }
  }
  return path;
}

}  // namespace

Api read_api(const Section& section) {
  Api api;
  if (const auto kind = section.find("kind")) api.kind = read_kind(*kind);
  refuse_keys_of_other_kinds(section, api);
  if (const auto model = section.find("model")) api.model = model->text();
  if (const auto headers = section.find("headers")) api.headers = read_headers(*headers);
  if (api.kind == ApiKind::http) {
    api.path = section.require("path").request_path();
    api.body_json = read_body(section.require("body"));
  }
  if (const auto text = section.find("text")) api.text = read_json_path(*text);
  if (const auto prompt = section.find("prompt")) {
    api.prompt = prompt->verbatim();
    if (api.prompt->empty()) prompt->fail(R"(it is empty; put it in quotes, as in "> ")");
  }
  if (const auto terminal = section.find("terminal")) {
    const std::optional<bool> wanted = to_switch(terminal->node.text);
    if (!wanted) terminal->fail_expecting("true or false");
    api.terminal = *wanted;
  }
  return api;
}

void mask_headers(yaml::TreeNode& api) {
  yaml::TreeNode* headers = api.find("headers");
  if (headers == nullptr) return;
  for (auto& [name, value] : headers->entries) value.text = "***";
}

}  // namespace llmbench::harness
