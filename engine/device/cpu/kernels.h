// The CPU's arithmetic. Each function runs the widest vector instructions that the processor has.
// A row's result never depends on which other rows are in its batch.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/device/device.h"

namespace llmbench::engine::cpu {

const char* instruction_set();

// bf16 weights, [outputs, inputs], in the order that matmul reads them.
struct PackedWeights {
  uint16_t* data;
  int outputs;
  int inputs;
};

size_t packed_bytes(int outputs, int inputs);
void pack_row(PackedWeights weights, int output, const uint16_t* row);
void unpack_row(PackedWeights weights, int output, float* row);

// out[rows, outputs] = in[rows, inputs] * transpose(weights)
void matmul(const float* in, int rows, PackedWeights weights, float* out);

void add(float* sum, const float* delta, int size);
void rms_norm(const float* in, const float* weight, float epsilon, int size, float* out);
void swiglu(const float* gate_up, int size, float* out);

// Replaces each value with exp(scale * (value - largest)), and returns their sum.
float exponentiate(std::span<float> values, float scale);

// Where a token stands in its sequence.
struct Context {
  const int32_t* blocks;
  int position;
};

// These three take one token's row of queries, keys and values.
void rotate(float* qkv, const HeadLayout& heads, const float* frequencies, int position);
void cache_token(const float* qkv, const HeadLayout& heads, Context context, float* kv_cache);
void attend(const float* qkv, const HeadLayout& heads, Context context, const float* kv_cache,
            std::vector<float>& scratch, float* out);

}  // namespace llmbench::engine::cpu
