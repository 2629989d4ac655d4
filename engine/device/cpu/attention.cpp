// The cache is [block][kv head], each holding keys as [dim][token], then values as [token][dim].
// Keys are transposed so that a vector scores several tokens with no sum across its lanes.

#include <algorithm>
#include <cmath>

#include "engine/device/cpu/kernels.h"

// Highway compiles the rest of this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/device/cpu/attention.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace llmbench::engine::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::CappedTag<float, kv_block_tokens> f32;
constexpr int lanes = static_cast<int>(hn::MaxLanes(f32));

void score_block(const float* query, const float* keys, int head_dim, float* scores) {
  for (int token = 0; token < kv_block_tokens; token += lanes) {
    auto even = hn::Zero(f32);
    auto odd = hn::Zero(f32);
    for (int dim = 0; dim < head_dim; dim += 2) {
      const float* pair = keys + dim * kv_block_tokens + token;
      even = hn::MulAdd(hn::Set(f32, query[dim]), hn::LoadU(f32, pair), even);
      odd = hn::MulAdd(hn::Set(f32, query[dim + 1]), hn::LoadU(f32, pair + kv_block_tokens), odd);
    }
    hn::StoreU(even + odd, f32, scores + token);
  }
}

void accumulate_block(const float* weights, int tokens, const float* values, int head_dim,
                      float* out) {
  int dim = 0;
  for (; dim + lanes <= head_dim; dim += lanes) {
    auto sum = hn::LoadU(f32, out + dim);
    for (int token = 0; token < tokens; ++token) {
      sum = hn::MulAdd(hn::Set(f32, weights[token]),
                       hn::LoadU(f32, values + token * head_dim + dim), sum);
    }
    hn::StoreU(sum, f32, out + dim);
  }
  for (; dim < head_dim; ++dim) {
    for (int token = 0; token < tokens; ++token) {
      out[dim] += weights[token] * values[token * head_dim + dim];
    }
  }
}

}  // namespace llmbench::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace llmbench::engine::cpu {
namespace {

HWY_EXPORT(accumulate_block);
HWY_EXPORT(score_block);

struct Page {
  size_t keys;
  size_t values;
};

Page find_page(const HeadLayout& heads, int block, int kv_head) {
  const size_t half = size_t{kv_block_tokens} * heads.head_dim;
  const size_t start = (static_cast<size_t>(block) * heads.kv_heads + kv_head) * 2 * half;
  return {start, start + half};
}

}  // namespace

// Element i pairs with element i + head_dim / 2, as in Hugging Face's Llama.
void rotate(float* qkv, const HeadLayout& heads, const float* frequencies, int position) {
  const int half = heads.head_dim / 2;
  for (int i = 0; i < half; ++i) {
    const float angle = static_cast<float>(position) * frequencies[i];
    const float cosine = std::cos(angle);
    const float sine = std::sin(angle);
    for (int head = 0; head < heads.query_heads + heads.kv_heads; ++head) {
      float* pair = qkv + head * heads.head_dim + i;
      const float first = pair[0];
      pair[0] = first * cosine - pair[half] * sine;
      pair[half] = pair[half] * cosine + first * sine;
    }
  }
}

void cache_token(const float* qkv, const HeadLayout& heads, Context context, float* kv_cache) {
  const int slot = context.position % kv_block_tokens;
  for (int head = 0; head < heads.kv_heads; ++head) {
    const Page page = find_page(heads, context.blocks[context.position / kv_block_tokens], head);
    const float* key = qkv + (heads.query_heads + head) * heads.head_dim;
    const float* value = key + heads.kv_heads * heads.head_dim;
    for (int dim = 0; dim < heads.head_dim; ++dim) {
      kv_cache[page.keys + dim * kv_block_tokens + slot] = key[dim];
    }
    std::copy_n(value, heads.head_dim, kv_cache + page.values + slot * heads.head_dim);
  }
}

void attend(const float* qkv, const HeadLayout& heads, Context context, const float* kv_cache,
            std::vector<float>& scratch, float* out) {
  const int head_dim = heads.head_dim;
  const int length = context.position + 1;
  const int blocks = context.position / kv_block_tokens + 1;
  if (std::ssize(scratch) < blocks * kv_block_tokens) scratch.resize(blocks * kv_block_tokens);

  for (int head = 0; head < heads.query_heads; ++head, out += head_dim) {
    const int kv_head = heads.kv_head_of(head);
    for (int block = 0; block < blocks; ++block) {
      const Page page = find_page(heads, context.blocks[block], kv_head);
      HWY_DYNAMIC_DISPATCH(score_block)
      (qkv + head * head_dim, kv_cache + page.keys, head_dim, &scratch[block * kv_block_tokens]);
    }
    // Scores past `length` are of later tokens or of stale slots, and are left out here.
    const float total =
        exponentiate(std::span(scratch).first(length), 1 / std::sqrt(static_cast<float>(head_dim)));
    std::fill_n(out, head_dim, 0.0F);
    for (int block = 0; block < blocks; ++block) {
      const Page page = find_page(heads, context.blocks[block], kv_head);
      const int first = block * kv_block_tokens;
      HWY_DYNAMIC_DISPATCH(accumulate_block)
      (&scratch[first], std::min(kv_block_tokens, length - first), kv_cache + page.values, head_dim,
       out);
    }
    for (int dim = 0; dim < head_dim; ++dim) out[dim] /= total;
  }
}

}  // namespace llmbench::engine::cpu
#endif
