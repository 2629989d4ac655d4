#include "engine/text/tokenizer_spec.h"

#include <map>
#include <stdexcept>
#include <utility>

#include "engine/text/token_lists.h"

namespace llmbench::engine {
namespace {

using namespace tokenizer_json;

const Json::array_t& list(const Json& object, const char* key) {
  if (!has(object, key) || !object.at(key).is_array()) {
    throw std::runtime_error(std::string(key) + " must be a list");
  }
  return object.at(key).get_ref<const Json::array_t&>();
}

// A stage of the pipeline is absent, one step, or a Sequence of steps.
std::vector<const Json*> steps_of(const Json& file, const char* stage, const char* sequence_key) {
  if (!has(file, stage)) return {};
  if (text(file.at(stage), "type") != "Sequence") return {&file.at(stage)};
  std::vector<const Json*> steps;
  for (const Json& step : list(file.at(stage), sequence_key)) steps.push_back(&step);
  return steps;
}

bool covers_every_byte(const BpeSpec& bpe) {
  for (int byte = 0; byte < 256; ++byte) {
    if (!bpe.vocabulary.contains(bpe.spell_byte(byte))) return false;
  }
  return true;
}

void read_model(const Json& model, BpeSpec& bpe) {
  // Old files leave the type out.
  const std::string type = text(model, "type", has(model, "merges") ? "BPE" : "without merges");
  if (type != "BPE") refuse("model " + type);
  if (has(model, "dropout") && model.at("dropout").get<double>() != 0) refuse("BPE dropout");
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!text(model, affix).empty()) refuse(std::string("BPE ") + affix);
  }
  if (!has(model, "vocab") || bpe.vocabulary.empty()) throw std::runtime_error("vocab is empty");
  list(model, "merges");

  bpe.ignore_merges = flag(model, "ignore_merges");
  bpe.byte_fallback = flag(model, "byte_fallback");
  bpe.fuse_unknown = flag(model, "fuse_unk");
  if (const std::string unknown = text(model, "unk_token"); bpe.vocabulary.contains(unknown)) {
    bpe.unknown = bpe.vocabulary.at(unknown);
  } else if (has(model, "unk_token") && !covers_every_byte(bpe)) {
    throw std::runtime_error("unk_token '" + unknown + "' is not in the vocabulary");
  }
}

// In transformers, the files beside tokenizer.json may add tokens and change how one is matched.
void add_configured_tokens(const TokenizerConfig& config, TokenizerSpec& spec) {
  std::map<std::string, size_t> places;
  std::vector<AddedToken> tokens;
  const auto add_if_new = [&](const AddedToken& token) -> AddedToken& {
    const size_t place = places.try_emplace(token.content, tokens.size()).first->second;
    return place == tokens.size() ? tokens.emplace_back(token) : tokens[place];
  };
  for (const AddedToken& token : spec.added_tokens) add_if_new(token) = token;
  for (const AddedToken& token : config.added_tokens) {
    AddedToken& entry = add_if_new(token);
    const TokenId id = entry.id;
    entry = token;
    entry.id = id;
  }
  for (const auto& [role, content] : config.special_tokens) {
    const auto found = spec.bpe.vocabulary.find(content);
    if (found == spec.bpe.vocabulary.end() || content.empty()) continue;
    add_if_new({content, found->second, /*special=*/true});
  }
  spec.added_tokens = std::move(tokens);
}

// The tokenizers library numbers added tokens itself, whatever the file says.
void check_added_ids(const TokenizerSpec& spec) {
  const TokenIds& vocabulary = spec.bpe.vocabulary;
  auto next_new_id = static_cast<TokenId>(vocabulary.size());
  for (const AddedToken& token : spec.added_tokens) {
    const auto known = vocabulary.find(token.content);
    const TokenId id = known != vocabulary.end() ? known->second : next_new_id++;
    if (token.id == id) continue;
    throw std::runtime_error("added token '" + token.content + "' should have id " +
                             std::to_string(id));
  }
}

bool matches_space(const Json& step) {
  return text(step.at("pattern"), "String") == " ";
}

void read_normalizer(const Json& file, TokenizerSpec& spec) {
  for (const Json* step : steps_of(file, "normalizer", "normalizers")) {
    const std::string type = text(*step, "type");
    if (type == "NFC") {
      spec.nfc = true;
    } else if (spec.bpe.byte_fallback && type == "Prepend" &&
               text(*step, "prepend") == space_mark && !spec.prepend_space_mark) {
      spec.prepend_space_mark = true;
    } else if (spec.bpe.byte_fallback && type == "Replace" && matches_space(*step) &&
               text(*step, "content") == space_mark) {
      spec.mark_spaces = true;
    } else {
      refuse("normalizer " + type);
    }
  }
}

Metaspace read_metaspace(const Json& step) {
  using enum Metaspace::Prepend;
  if (text(step, "replacement") != space_mark) refuse("Metaspace with another replacement");
  const std::string scheme =
      flag(step, "add_prefix_space", true) ? text(step, "prepend_scheme", "always") : "never";
  if (scheme != "always" && scheme != "first" && scheme != "never")
    refuse("prepend_scheme " + scheme);
  return {scheme == "always"  ? always
          : scheme == "first" ? first
                              : never,
          flag(step, "split", true)};
}

void read_sentencepiece_pre_tokenizer(const Json& file, TokenizerSpec& spec) {
  for (const Json* step : steps_of(file, "pre_tokenizer", "pretokenizers")) {
    const std::string type = text(*step, "type");
    if (type == "Metaspace" && !spec.metaspace) {
      spec.metaspace = read_metaspace(*step);
      continue;
    }
    // Gemma splits at spaces, when none is left.
    const bool idle =
        type == "Split" && spec.mark_spaces && matches_space(*step) && !flag(*step, "invert");
    if (!idle) refuse("pre_tokenizer " + type + " with byte_fallback");
  }
}

std::string read_split_pattern(const Json& split) {
  const std::string behavior = text(split, "behavior");
  if (behavior != "Isolated") refuse("Split behavior " + behavior);
  if (flag(split, "invert")) refuse("Split invert");
  if (!has(split.at("pattern"), "Regex")) refuse("Split on a String pattern");
  return text(split.at("pattern"), "Regex");
}

void read_pre_tokenizer(const Json& file, TokenizerSpec& spec) {
  if (spec.bpe.byte_fallback) return read_sentencepiece_pre_tokenizer(file, spec);
  bool byte_level = false;
  for (const Json* step : steps_of(file, "pre_tokenizer", "pretokenizers")) {
    const std::string type = text(*step, "type");
    if (byte_level) refuse("pre_tokenizer " + type + " after ByteLevel");
    if (type == "ByteLevel") {
      byte_level = true;
      spec.add_prefix_space = flag(*step, "add_prefix_space");
      spec.split_like_gpt2 = flag(*step, "use_regex", true);
    } else if (type == "Digits") {
      spec.split_patterns.emplace_back(flag(*step, "individual_digits") ? R"(\p{N})" : R"(\p{N}+)");
    } else if (type == "Split") {
      spec.split_patterns.push_back(read_split_pattern(*step));
    } else {
      refuse("pre_tokenizer " + type);
    }
  }
  if (!byte_level) refuse("a pre_tokenizer without ByteLevel");
}

void read_template(const Json& processor, TokenizerSpec& spec) {
  int sequences = 0;
  for (const Json& piece : list(processor, "single")) {
    if (has(piece, "Sequence")) {
      ++sequences;
      continue;
    }
    const std::string name = text(piece.at("SpecialToken"), "id");
    for (const Json& id : list(processor.at("special_tokens").at(name), "ids")) {
      (sequences == 0 ? spec.leading_tokens : spec.trailing_tokens).push_back(token_id(id, name));
    }
  }
  if (sequences != 1) refuse("TemplateProcessing that does not use the text exactly once");
}

void read_post_processor(const Json& file, TokenizerSpec& spec) {
  bool templated = false;
  for (const Json* step : steps_of(file, "post_processor", "processors")) {
    const std::string type = text(*step, "type");
    if (type == "ByteLevel") continue;  // it changes offsets only
    if (type != "TemplateProcessing") refuse("post_processor " + type);
    if (std::exchange(templated, true)) refuse("a second TemplateProcessing");
    read_template(*step, spec);
  }
}

// Whether this is what SentencePiece's decoder has at `place`.
bool is_sentencepiece_step(const Json& step, size_t place) {
  constexpr std::string_view order[] = {"Replace", "ByteFallback", "Fuse", "Strip"};
  if (place >= std::size(order) || text(step, "type") != order[place]) return false;
  if (order[place] == "Replace") {
    return text(step.at("pattern"), "String") == space_mark && text(step, "content") == " ";
  }
  return order[place] != "Strip" || (text(step, "content") == " " && step.at("stop") == 0 &&
                                     (step.at("start") == 0 || step.at("start") == 1));
}

void read_decoder(const Json& file, TokenizerSpec& spec) {
  const auto steps = steps_of(file, "decoder", "decoders");
  for (size_t place = 0; place < steps.size(); ++place) {
    const std::string type = text(*steps[place], "type");
    const bool known = spec.bpe.byte_fallback ? is_sentencepiece_step(*steps[place], place)
                                              : type == "ByteLevel" && place == 0;
    if (!known) refuse("decoder " + type + " in this form or place");
    if (type == "Strip") spec.strip_first_space = steps[place]->at("start") == 1;
  }
  if (spec.bpe.byte_fallback && steps.size() == 1) refuse("a decoder without ByteFallback");
}

}  // namespace

TokenizerSpec parse_tokenizer_spec(std::string_view json, const TokenizerConfig& config) try {
  TokenizerSpec spec;
  const Json file = read_token_lists(json, spec);
  // "truncation" and "padding" are left from the last call before it was saved. transformers sets
  // them anew for each call, and so applies neither to a prompt.
  read_model(file.at("model"), spec.bpe);
  read_normalizer(file, spec);
  read_pre_tokenizer(file, spec);
  if (has(file, "added_tokens")) list(file, "added_tokens");
  add_configured_tokens(config, spec);
  check_added_ids(spec);
  read_post_processor(file, spec);
  read_decoder(file, spec);
  return spec;
} catch (const Json::exception& error) {
  throw std::runtime_error(std::string("damaged: ") + error.what());
}

}  // namespace llmbench::engine
