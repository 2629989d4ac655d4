#include "engine/text/tokenizer.h"

#include <malloc.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "engine/text/added_tokens.h"
#include "engine/text/bpe.h"
#include "engine/text/byte_alphabet.h"
#include "engine/text/splitter.h"
#include "engine/text/tokenizer_spec.h"
#include "engine/text/unicode.h"

namespace llmbench::engine {
namespace {

constexpr std::string_view gpt2_pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

std::string replace_all(std::string_view text, std::string_view old, std::string_view with) {
  std::string result;
  for (size_t at = 0; (at = text.find(old)) != std::string_view::npos;) {
    result.append(text.substr(0, at)).append(with);
    text.remove_prefix(at + old.size());
  }
  return result.append(text);
}

}  // namespace

struct Tokenizer::Parts {
  Parts(const TokenizerSpec& spec, const TokenizerConfig& config)
      : nfc(spec.nfc),
        prepend_space_mark(spec.prepend_space_mark),
        mark_spaces(spec.mark_spaces),
        metaspace(spec.metaspace),
        splitters(spec.split_patterns.begin(), spec.split_patterns.end()),
        add_prefix_space(spec.add_prefix_space),
        bpe(spec.bpe),
        leading_tokens(spec.leading_tokens),
        trailing_tokens(spec.trailing_tokens),
        strip_first_space(spec.strip_first_space),
        special_tokens(config.special_tokens) {
    if (spec.split_like_gpt2) gpt2_splitter.emplace(gpt2_pattern);
    fill_decoding_tables(spec);
    const auto end = special_tokens.find("eos_token");
    for (const AddedToken& token : spec.added_tokens) {
      if (end != special_tokens.end() && token.content == end->second) end_token = token.id;
      if (token.normalized) {
        normalized_tokens.add(normalize(token.content), token);
      } else {
        raw_tokens.add(token.content, token);
      }
    }
    for (const auto* tokens : {&leading_tokens, &trailing_tokens}) {
      for (const TokenId token : *tokens) {
        if (token < std::ssize(token_bytes)) continue;
        throw std::runtime_error("TemplateProcessing adds unknown id " + std::to_string(token));
      }
    }
  }

  void fill_decoding_tables(const TokenizerSpec& spec) {
    const auto& vocabulary = spec.bpe.vocabulary;
    for (const auto& entry : vocabulary) bpe_size = std::max(bpe_size, entry.second + 1);
    int size = bpe_size;
    for (const AddedToken& token : spec.added_tokens) size = std::max(size, token.id + 1);
    token_bytes.resize(size);
    fallback_bytes.resize(size);

    const auto define = [&](TokenId id, std::string_view spelling) {
      token_bytes[id] = token_text.keep(
          spec.bpe.byte_fallback ? replace_all(spelling, space_mark, " ")
                                 : spelled_bytes(spelling).value_or(std::string(spelling)));
    };
    for (const auto& [spelling, id] : vocabulary) define(id, spelling);
    for (const AddedToken& token : spec.added_tokens) {
      define(token.id, token.special      ? ""
                       : token.normalized ? normalize(token.content)
                                          : token.content);
    }
    for (int byte = 0; spec.bpe.byte_fallback && byte < 256; ++byte) {
      const auto found = vocabulary.find(spell_fallback_byte(byte));
      if (found == vocabulary.end() || token_bytes[found->second].empty()) continue;
      token_bytes[found->second] = token_text.keep(std::string{static_cast<char>(byte)});
      fallback_bytes[found->second] = true;
    }
  }

  std::string normalize(std::string_view text) const {
    std::string result = nfc ? to_nfc(text) : std::string(text);
    if (prepend_space_mark && !result.empty()) result.insert(0, space_mark);
    if (mark_spaces) result = replace_all(result, " ", space_mark);
    return result;
  }

  void encode_raw(std::string_view text, std::vector<TokenId>& tokens) const {
    bool at_start = true;
    for (const auto& segment : raw_tokens.split(text)) {
      encode_normalized(normalize(segment.text), std::exchange(at_start, false), tokens);
      if (segment.token) tokens.push_back(*segment.token);
    }
  }

  void encode_normalized(std::string_view text, bool at_start, std::vector<TokenId>& tokens) const {
    for (const auto& segment : normalized_tokens.split(text)) {
      if (metaspace) {
        encode_marked(segment.text, *metaspace, std::exchange(at_start, false), tokens);
      } else if (!segment.text.empty()) {
        encode_plain(segment.text, tokens);
      }
      if (segment.token) tokens.push_back(*segment.token);
    }
  }

  void encode_marked(std::string_view text, Metaspace rule, bool at_start,
                     std::vector<TokenId>& tokens) const {
    using enum Metaspace::Prepend;
    std::string marked = replace_all(text, " ", space_mark);
    const bool prepend = rule.prepend == always || (rule.prepend == first && at_start);
    if (prepend && !text.empty() && !marked.starts_with(space_mark)) marked.insert(0, space_mark);
    for (std::string_view rest = marked; !rest.empty();) {
      const std::string_view word = rule.split ? rest.substr(0, rest.find(space_mark, 1)) : rest;
      bpe.encode(word, tokens);
      rest.remove_prefix(word.size());
    }
  }

  void encode_plain(std::string_view text, std::vector<TokenId>& tokens) const {
    std::vector<std::string_view> pieces{text};
    for (const Splitter& splitter : splitters) pieces = splitter.split(pieces);

    std::vector<std::string> spaced;
    if (add_prefix_space) {
      for (const std::string_view piece : pieces) {
        spaced.emplace_back(piece.starts_with(' ') ? "" : " ").append(piece);
      }
      pieces.assign(spaced.begin(), spaced.end());
    }
    if (gpt2_splitter) pieces = gpt2_splitter->split(pieces);
    for (const std::string_view word : pieces) bpe.encode(word, tokens);
  }

  AddedTokens raw_tokens;
  bool nfc;
  bool prepend_space_mark;
  bool mark_spaces;
  std::optional<Metaspace> metaspace;
  AddedTokens normalized_tokens;
  std::vector<Splitter> splitters;
  bool add_prefix_space;
  std::optional<Splitter> gpt2_splitter;
  Bpe bpe;
  std::vector<TokenId> leading_tokens;
  std::vector<TokenId> trailing_tokens;
  bool strip_first_space;
  SpecialTokens special_tokens;
  std::optional<TokenId> end_token;
  int bpe_size = 0;  // only added tokens have ids from here on
  TextStore token_text;
  std::vector<std::string_view> token_bytes;
  std::vector<bool> fallback_bytes;
};

Tokenizer Tokenizer::from_json(std::string_view json, const TokenizerConfig& config) try {
  Tokenizer tokenizer;
  tokenizer.parts_ = std::make_shared<const Parts>(parse_tokenizer_spec(json, config), config);
  tokenizer.size_ = static_cast<int>(tokenizer.parts_->token_bytes.size());
  malloc_trim(0);  // the spec was larger than what is kept, and would stay resident
  return tokenizer;
} catch (const std::runtime_error& error) {
  throw std::runtime_error(std::string("tokenizer.json: ") + error.what());
}

Tokenizer Tokenizer::within(int vocab_size) const {
  Tokenizer narrowed = *this;
  narrowed.size_ = std::clamp(vocab_size, parts_->bpe_size, size_);
  return narrowed;
}

std::vector<TokenId> Tokenizer::encode(std::string_view text, bool add_special_tokens) const {
  if (!is_valid_utf8(text)) throw std::invalid_argument("the text is not valid UTF-8");
  std::vector<TokenId> tokens;
  if (add_special_tokens) tokens = parts_->leading_tokens;
  parts_->encode_raw(text, tokens);
  if (add_special_tokens) {
    tokens.insert(tokens.end(), parts_->trailing_tokens.begin(), parts_->trailing_tokens.end());
  }
  for (const TokenId token : tokens) {
    if (token < size_) continue;
    throw std::invalid_argument("the text has the added token " + std::to_string(token) +
                                ", which is outside the model's vocabulary");
  }
  return tokens;
}

std::string_view Tokenizer::bytes(TokenId token) const {
  if (token < 0 || token >= size()) return {};
  return parts_->token_bytes[token];
}

bool Tokenizer::is_fallback_byte(TokenId token) const {
  return token >= 0 && token < size() && parts_->fallback_bytes[token];
}

bool Tokenizer::strips_first_space() const {
  return parts_->strip_first_space;
}

const SpecialTokens& Tokenizer::special_tokens() const {
  return parts_->special_tokens;
}

std::optional<TokenId> Tokenizer::end_token() const {
  return parts_->end_token < size() ? parts_->end_token : std::nullopt;
}

}  // namespace llmbench::engine
