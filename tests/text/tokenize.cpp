// Exposes the text library to the interop tests. Each line of stdin is one JSON request, and gets
// one line of JSON on stdout.
//
//   tokenize encode TOKENIZER_JSON    "text" -> ids, without and with special tokens
//   tokenize decode TOKENIZER_JSON    ids -> "text"
//   tokenize chat TEMPLATE_FILE       [{"role": ..., "content": ...}] -> "prompt"
//   tokenize words                    prints the common words

#include <functional>
#include <iostream>

#include <nlohmann/json.hpp>

#include "engine/text/chat_format.h"
#include "engine/text/common_words.h"
#include "engine/text/detokenizer.h"
#include "tests/support/files.h"

namespace {

using namespace llmbench::engine;
using Json = nlohmann::json;

std::function<Json(const Json&)> make_handler(std::string_view mode, const std::string& file) {
  if (mode == "encode") {
    return [tokenizer = Tokenizer::from_json(file)](const Json& request) {
      const auto& text = request.get_ref<const std::string&>();
      return Json::array({tokenizer.encode(text, false), tokenizer.encode(text, true)});
    };
  }
  if (mode == "decode") {
    return [tokenizer = Tokenizer::from_json(file)](const Json& request) {
      Detokenizer detokenizer(tokenizer, {});
      std::string text;
      for (const Json& token : request) text += detokenizer.push(token.get<TokenId>());
      return Json(text + detokenizer.flush());
    };
  }
  if (mode == "chat") {
    return [format = ChatFormat::from_template(file)](const Json& request) {
      std::vector<ChatMessage> messages;
      for (const Json& turn : request) messages.push_back({turn.at("role"), turn.at("content")});
      return Json(format.render(messages));
    };
  }
  throw std::invalid_argument("unknown mode " + std::string(mode));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc == 2 && std::string_view(argv[1]) == "words") {
    for (const std::string_view word : common_words()) std::cout << Json(word) << '\n';
    return 0;
  }
  if (argc != 3) throw std::invalid_argument("usage: tokenize encode|decode|chat FILE, or words");
  const auto handle = make_handler(argv[1], llmbench::test::read_file(argv[2]));
  std::ios::sync_with_stdio(false);
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << handle(Json::parse(line)) << '\n';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
