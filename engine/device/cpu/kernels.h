// The CPU's arithmetic. Each function runs the widest vector instructions that the processor has.
// A row's result never depends on which other rows are in its batch, nor on the number of threads:
// every sum is taken in one fixed order.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/device/cpu/packed_weights.h"
#include "engine/device/cpu/thread_pool.h"
#include "engine/device/device.h"

namespace llmbench::engine::cpu {

const char* instruction_set();
int vector_lanes();
// Whether the processor has AVX-512's dot product of bf16 pairs.
bool has_bf16_products();

// out[rows, results] = activation(in[rows, inputs] * transpose(weights) + bias)
void matmul(const float* in, int rows, const PackedWeights& weights, float* out,
            ThreadPool& threads);
// The same for bf16 weights, with `in` rounded to bf16 first. Under AVX-512 it needs
// has_bf16_products(). Other instruction sets emulate that instruction, so that tests can run this.
void matmul_in_bf16(const float* in, int rows, const PackedWeights& weights, float* out,
                    ThreadPool& threads, std::vector<uint16_t>& scratch);

void add(float* sum, const float* delta, int size);
// A LayerNorm if there is a bias, and otherwise an RMSNorm. `out` may be `in`.
void normalize(const float* in, const float* weight, const float* bias, float epsilon, int size,
               float* out);

// Replaces each value with exp(scale * (value - largest)), and returns their sum.
double exponentiate(std::span<float> values, float scale);

constexpr int maxima_span = 64;
// The largest of each `maxima_span` values in turn.
void find_maxima(std::span<const float> values, std::vector<float>& maxima);

// Where a token stands in its sequence.
struct Context {
  const int32_t* blocks;
  int position;
};

// These two take one token's row of queries, keys and values.
void rotate(float* qkv, const HeadLayout& heads, const float* frequencies, int position);
void cache_token(const float* qkv, const HeadLayout& heads, Context context, float* kv_cache);

// One head of one token.
struct Query {
  const float* vector;
  float* out;
  int position;
  float slope;  // ALiBi's, or zero
};

// Queries of one sequence that share a KV head, by rising position. Its pages are read once for
// all.
struct QueryTile {
  static constexpr int capacity = 6;

  const int32_t* blocks;
  int kv_head;
  int size;
  std::array<Query, capacity> queries;
};

void attend(const QueryTile& tile, const HeadLayout& heads, const float* kv_cache,
            std::vector<float>& scratch);

}  // namespace llmbench::engine::cpu
