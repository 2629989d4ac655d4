// Exposes the text library to the interop tests. Each line of stdin is one JSON request, and gets
// one line of JSON on stdout.
//
//   tokenize encode FOLDER    "text" -> ids, without and with special tokens
//   tokenize decode FOLDER    {"prompt": ids, "output": ids, "stop": strings} -> the streamed
//   pieces tokenize chat FOLDER      {"messages": [...], "template": if not the folder's}
//                             -> {"prompt": ..., "ids": ...}, {"refused": ...} or {"rejected": ...}
//   tokenize words            prints the common words

#include <iostream>

#include <nlohmann/json.hpp>

#include "engine/model/checkpoint/config.h"
#include "engine/model/checkpoint/tokenizer_files.h"
#include "engine/text/chat_format.h"
#include "engine/text/common_words.h"
#include "engine/text/detokenizer.h"

namespace {

using namespace llmbench::engine;
using Json = nlohmann::json;

Json encode(const Tokenizer& tokenizer, const std::string& text) {
  return Json::array({tokenizer.encode(text, false), tokenizer.encode(text, true)});
}

// One piece for each token up to a stop, and then the flush. Printing fails on invalid UTF-8.
Json decode(const Tokenizer& tokenizer, const Json& request) {
  Detokenizer detokenizer(tokenizer, request.at("stop").get<std::vector<std::string>>(),
                          request.at("prompt").get<std::vector<TokenId>>());
  Json pieces = Json::array();
  for (const Json& token : request.at("output")) {
    if (!detokenizer.stopped()) pieces.push_back(detokenizer.push(token.get<TokenId>()));
  }
  pieces.push_back(detokenizer.flush());
  return pieces;
}

Json chat(const ModelFiles& files, const Tokenizer& tokenizer, const Json& request) try {
  const std::string source = request.contains("template")
                                 ? request.at("template").get<std::string>()
                                 : read_chat_template(files).value();
  std::vector<ChatMessage> messages;
  for (const Json& turn : request.at("messages"))
    messages.push_back({turn.at("role"), turn.at("content")});
  const std::string prompt =
      ChatFormat::from_template(source, tokenizer.special_tokens()).render(messages);
  return {{"prompt", prompt}, {"ids", tokenizer.encode(prompt, false)}};
} catch (const std::invalid_argument& error) {
  return {{"rejected", error.what()}};
} catch (const std::runtime_error& error) {
  return {{"refused", error.what()}};
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc == 2 && std::string_view(argv[1]) == "words") {
    for (const std::string_view word : common_words()) std::cout << Json(word) << '\n';
    return 0;
  }
  const std::string_view mode = argc == 3 ? argv[1] : "";
  if (mode != "encode" && mode != "decode" && mode != "chat") {
    throw std::invalid_argument("usage: tokenize encode|decode|chat FOLDER, or words");
  }
  const ModelFiles files(argv[2]);
  const Tokenizer tokenizer = read_tokenizer(files);
  std::ios::sync_with_stdio(false);
  for (std::string line; std::getline(std::cin, line);) {
    const Json request = Json::parse(line);
    std::cout << (mode == "encode"   ? encode(tokenizer, request)
                  : mode == "decode" ? decode(tokenizer, request)
                                     : chat(files, tokenizer, request))
              << '\n';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
