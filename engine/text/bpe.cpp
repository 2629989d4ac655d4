#include "engine/text/bpe.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <stdexcept>
#include <utility>

#include "engine/text/byte_alphabet.h"
#include "engine/text/unicode.h"

namespace llmbench::engine {
namespace {

uint64_t pair_key(TokenId left, TokenId right) {
  return uint64_t{static_cast<uint32_t>(left)} << 32 | static_cast<uint32_t>(right);
}

// A node of the word's linked list. One that its left neighbour has absorbed is `absorbed`.
struct Symbol {
  static constexpr TokenId absorbed = -1;

  TokenId token;
  ptrdiff_t previous;
  ptrdiff_t next;
};

// Ordered as merges are applied: by rank, then from the left.
struct Candidate {
  int rank;
  ptrdiff_t left;
  TokenId result;

  auto operator<=>(const Candidate&) const = default;
};

}  // namespace

Bpe::Bpe(const BpeSpec& spec)
    : byte_fallback_(spec.byte_fallback),
      ignore_merges_(spec.ignore_merges),
      unknown_(spec.unknown),
      fuse_unknown_(spec.fuse_unknown) {
  if (ignore_merges_) words_.reserve(spec.vocabulary.size());
  for (const auto& [spelling, id] : spec.vocabulary) {
    if (spelling.empty()) continue;
    if (byte_fallback_ && (ignore_merges_ || first_character(spelling) == spelling)) {
      words_.emplace(words_text_.keep(spelling), id);
    } else if (const auto bytes = ignore_merges_ ? spelled_bytes(spelling) : std::nullopt) {
      words_.emplace(words_text_.keep(*bytes), id);
    }
  }
  for (int byte = 0; byte < 256; ++byte) {
    const auto found = spec.vocabulary.find(spec.spell_byte(byte));
    if (found != spec.vocabulary.end()) byte_tokens_[byte] = found->second;
  }

  const auto id_of = [&](std::string_view token) {
    const auto found = spec.vocabulary.find(token);
    if (found != spec.vocabulary.end()) return found->second;
    throw std::runtime_error("a merge needs token '" + std::string(token) +
                             "', which the vocabulary lacks");
  };
  merges_.reserve(spec.merges.size());
  int rank = 0;
  for (const auto& [joined, left_size] : spec.merges) {
    const uint64_t pair =
        pair_key(id_of(joined.substr(0, left_size)), id_of(joined.substr(left_size)));
    merges_[pair] = {rank++, id_of(joined)};
  }
}

const Bpe::Merge* Bpe::find_merge(TokenId left, TokenId right) const {
  const auto found = merges_.find(pair_key(left, right));
  return found == merges_.end() ? nullptr : &found->second;
}

std::vector<TokenId> Bpe::spell(std::string_view word) const {
  std::vector<TokenId> tokens;
  tokens.reserve(word.size());
  // The library writes an unknown token only when the next known character comes, so fallback
  // bytes overtake it.
  std::optional<TokenId> pending;
  const auto write_pending = [&] {
    if (pending) tokens.push_back(*std::exchange(pending, std::nullopt));
  };
  const auto byte_token = [&](char byte) { return byte_tokens_[static_cast<uint8_t>(byte)]; };

  while (!word.empty()) {
    const std::string_view unit = byte_fallback_ ? first_character(word) : word.substr(0, 1);
    word.remove_prefix(unit.size());
    if (const auto found = byte_fallback_ ? words_.find(unit) : words_.end();
        found != words_.end()) {
      write_pending();
      tokens.push_back(found->second);
    } else if (std::ranges::all_of(unit, [&](char byte) { return byte_token(byte).has_value(); })) {
      if (!byte_fallback_) write_pending();
      for (const char byte : unit) tokens.push_back(*byte_token(byte));
    } else {
      if (!fuse_unknown_) write_pending();
      pending = unknown_;
    }
  }
  write_pending();
  return tokens;
}

void Bpe::encode(std::string_view word, std::vector<TokenId>& tokens) const {
  if (const auto whole = ignore_merges_ ? words_.find(word) : words_.end(); whole != words_.end()) {
    tokens.push_back(whole->second);
    return;
  }

  std::vector<Symbol> symbols;
  symbols.reserve(word.size());
  for (const TokenId token : spell(word)) {
    symbols.push_back({token, std::ssize(symbols) - 1, std::ssize(symbols) + 1});
  }
  const ptrdiff_t end = std::ssize(symbols);

  const auto merge_at = [&](ptrdiff_t left) -> const Merge* {
    if (left < 0 || symbols[left].next == end) return nullptr;
    return find_merge(symbols[left].token, symbols[symbols[left].next].token);
  };
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  const auto propose = [&](ptrdiff_t left) {
    if (const Merge* merge = merge_at(left)) candidates.push({merge->rank, left, merge->result});
  };
  for (ptrdiff_t left = 0; left < end; ++left) propose(left);

  while (!candidates.empty()) {
    const Candidate best = candidates.top();
    candidates.pop();
    const Merge* merge = merge_at(best.left);
    if (merge == nullptr || merge->result != best.result) continue;  // overtaken by a neighbour

    Symbol& left = symbols[best.left];
    Symbol& right = symbols[left.next];
    left.token = best.result;
    left.next = right.next;
    right.token = Symbol::absorbed;
    if (left.next != end) symbols[left.next].previous = best.left;
    propose(left.previous);
    propose(best.left);
  }

  for (ptrdiff_t at = 0; at != end; at = symbols[at].next) tokens.push_back(symbols[at].token);
}

}  // namespace llmbench::engine
