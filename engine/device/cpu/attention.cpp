// The cache is [block][kv head], each holding keys as [dim][token], then values as [token][dim].
// Keys are transposed so that a vector scores several tokens with no sum across its lanes. Scoring
// and weighing are then one loop: scalars of each query times rows of the cache.

#include <algorithm>
#include <cmath>

#include "engine/device/cpu/kernels.h"

// Highway compiles the rest of this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/device/cpu/attention.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include "engine/device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace llmbench::engine::cpu::HWY_NAMESPACE {

static_assert(kv_block_tokens % lanes == 0);

// A KV head's pages in one sequence.
struct Pages {
  const float* keys(int block) const { return first + blocks[block] * block_floats; }
  const float* values(int block) const { return keys(block) + kv_block_tokens * head_dim; }

  const float* first;
  const int32_t* blocks;
  size_t block_floats;
  int head_dim;
};

// A few vectors of sums for each query, held in registers.
template <typename Tag, int queries, int vectors>
struct Sums {
  static constexpr Tag d{};
  static constexpr int step = static_cast<int>(hn::MaxLanes(d));
  static constexpr int width = vectors * step;

  HWY_INLINE Sums() {
#pragma GCC unroll 12
    for (int i = 0; i < queries * vectors; ++i) sums[i] = hn::Zero(d);
  }

  // sums[query] += factors[query * stride] * row
  HWY_INLINE void add(const float* factors, size_t stride, const float* row) {
#pragma GCC unroll 12
    for (int i = 0; i < queries * vectors; ++i) {
      sums[i] = hn::MulAdd(hn::Set(d, factors[i / vectors * stride]),
                           hn::LoadU(d, row + i % vectors * step), sums[i]);
    }
  }

  // Stores a query's sums, times its scale, at place(query).
  template <typename Place>
  HWY_INLINE void store(const float* scales, const Place& place) const {
#pragma GCC unroll 12
    for (int i = 0; i < queries * vectors; ++i) {
      hn::StoreU(sums[i] * hn::Set(d, scales[i / vectors]), d,
                 place(i / vectors) + i % vectors * step);
    }
  }

  hn::Vec<Tag> sums[queries * vectors];
};

// `transposed` is the queries as [dim][query], and `scores` is [query][stride].
template <int queries>
void score(const float* transposed, const Pages& pages, int blocks, float* scores, size_t stride) {
  using Scores = Sums<F32, queries, std::min(2, kv_block_tokens / lanes)>;
  std::array<float, queries> scales;
  scales.fill(1 / std::sqrt(static_cast<float>(pages.head_dim)));
  for (int block = 0; block < blocks; ++block) {
    const float* keys = pages.keys(block);
    const float* values = pages.values(block);
    const float* next_keys = pages.keys(std::min(block + 1, blocks - 1));
    for (int token = 0; token < kv_block_tokens; token += Scores::width) {
      Scores sums;
      for (int dim = 0; dim < pages.head_dim; ++dim) {
        // Pages lie anywhere, so the processor cannot guess what comes next.
        __builtin_prefetch(values + dim * kv_block_tokens);
        __builtin_prefetch(next_keys + dim * kv_block_tokens);
        sums.add(transposed + dim * queries, 1, keys + dim * kv_block_tokens + token);
      }
      sums.store(scales.data(), [&](int query) {
        return scores + query * stride + block * kv_block_tokens + token;
      });
    }
  }
}

// Fills the outputs from `dim` on, for as long as whole Weighed fit, and returns where it stopped.
template <typename Weighed>
int weigh(const QueryTile& tile, const Pages& pages, const float* weights, size_t stride,
          const float* scales, int dim) {
  const int length = tile.queries[tile.size - 1].position + 1;
  for (; dim + Weighed::width <= pages.head_dim; dim += Weighed::width) {
    Weighed sums;
    for (int first = 0; first < length; first += kv_block_tokens) {
      const float* value = pages.values(first / kv_block_tokens) + dim;
      const int end = std::min(first + kv_block_tokens, length);
      for (int token = first; token < end; ++token, value += pages.head_dim) {
        sums.add(weights + token, stride, value);
      }
    }
    sums.store(scales, [&](int query) { return tile.queries[query].out + dim; });
  }
  return dim;
}

// Turns a query's scores into weights up to `length`, and returns one over their sum. Scores past
// its own position are of later tokens or of stale slots, and get no weight.
float soften(const Query& query, float* scores, int length) {
  if (query.slope != 0) {
    for_each_vector(query.position + 1, [&](auto d, size_t key) HWY_ATTR {
      const auto offsets = hn::Iota(d, static_cast<float>(static_cast<int>(key) - query.position));
      hn::StoreU(hn::MulAdd(offsets, hn::Set(d, query.slope), hn::LoadU(d, scores + key)), d,
                 scores + key);
    });
  }
  const int whole_vectors = (query.position / lanes + 1) * lanes;
  std::fill(scores + query.position + 1, scores + whole_vectors, -INFINITY);
  if (whole_vectors < length) std::fill(scores + whole_vectors, scores + length, 0.0F);
  return static_cast<float>(1 / exponentiate(std::span(scores, whole_vectors), 1));
}

template <int queries>
void attend_with(const QueryTile& tile, const Pages& pages, std::vector<float>& scratch) {
  const int length = tile.queries[queries - 1].position + 1;
  const int blocks = (length + kv_block_tokens - 1) / kv_block_tokens;
  const size_t stride = (blocks | 1) * kv_block_tokens;  // odd, to spread rows over the cache
  const size_t needed = queries * (stride + pages.head_dim);
  if (scratch.size() < needed) scratch.resize(2 * needed);
  float* const scores = scratch.data();
  float* const transposed = scores + queries * stride;

  for (int query = 0; query < queries; ++query) {
    for (int dim = 0; dim < pages.head_dim; ++dim) {
      transposed[dim * queries + query] = tile.queries[query].vector[dim];
    }
  }
  score<queries>(transposed, pages, blocks, scores, stride);
  std::array<float, queries> scales;
  for (int query = 0; query < queries; ++query) {
    scales[query] = soften(tile.queries[query], scores + query * stride, length);
  }
  constexpr int vectors = queries <= 3 ? 4 : 2;
  int dim = weigh<Sums<F32, queries, vectors>>(tile, pages, scores, stride, scales.data(), 0);
  dim = weigh<Sums<F32, queries, 1>>(tile, pages, scores, stride, scales.data(), dim);
  weigh<Sums<hn::CappedTag<float, 1>, queries, 1>>(tile, pages, scores, stride, scales.data(), dim);
}

void attend_tile(const QueryTile& tile, const HeadLayout& heads, const float* kv_cache,
                 std::vector<float>& scratch) {
  constexpr std::array by_size{attend_with<1>, attend_with<2>, attend_with<3>,
                               attend_with<4>, attend_with<5>, attend_with<6>};
  static_assert(by_size.size() == QueryTile::capacity);
  const size_t page_floats = size_t{2} * kv_block_tokens * heads.head_dim;
  const Pages pages{kv_cache + tile.kv_head * page_floats, tile.blocks,
                    heads.kv_heads * page_floats, heads.head_dim};
  by_size[tile.size - 1](tile, pages, scratch);
}

}  // namespace llmbench::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace llmbench::engine::cpu {

HWY_EXPORT(attend_tile);

void cache_token(const float* qkv, const HeadLayout& heads, Context context, float* kv_cache) {
  const int slot = context.position % kv_block_tokens;
  const size_t half_page = size_t{kv_block_tokens} * heads.head_dim;
  float* keys = kv_cache +
                2 * half_page * heads.kv_heads * context.blocks[context.position / kv_block_tokens];
  for (int head = 0; head < heads.kv_heads; ++head, keys += 2 * half_page) {
    const float* key = qkv + (heads.query_heads + head) * heads.head_dim;
    const float* value = key + heads.kv_heads * heads.head_dim;
    for (int dim = 0; dim < heads.head_dim; ++dim) keys[dim * kv_block_tokens + slot] = key[dim];
    std::copy_n(value, heads.head_dim, keys + half_page + slot * heads.head_dim);
  }
}

void attend(const QueryTile& tile, const HeadLayout& heads, const float* kv_cache,
            std::vector<float>& scratch) {
  HWY_DYNAMIC_DISPATCH(attend_tile)(tile, heads, kv_cache, scratch);
}

}  // namespace llmbench::engine::cpu
#endif
