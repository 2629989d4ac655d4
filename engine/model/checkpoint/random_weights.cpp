#include "engine/model/checkpoint/random_weights.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include <fmt/format.h>

namespace llmbench::engine {
namespace {

// Uniform, from `middle - reach` to `middle + reach`.
struct Distribution {
  float middle;
  float reach;
};

Distribution distribution_of(const TensorSpec& spec) {
  // Inputs with a deviation of 1 then give outputs with a deviation of `gain`.
  const auto with_gain = [&](float gain) {
    const float deviation = gain / std::sqrt(static_cast<float>(spec.shape.back()));
    return Distribution{0, deviation * std::sqrt(3.0F)};
  };
  switch (spec.role) {
    case TensorSpec::Role::embedding:
      return {0, std::sqrt(3.0F)};
    case TensorSpec::Role::unembedding:
      return with_gain(2);
    // Scores then deviate by about 1.5, so a head favours a few positions without fixing on one.
    case TensorSpec::Role::query_or_key:
      return with_gain(1.25F);
    case TensorSpec::Role::norm:
      return {1, 0.25F};
    case TensorSpec::Role::bias:
      return {0, 0.125F};
    case TensorSpec::Role::linear:
      break;
  }
  return with_gain(1);
}

// The top bits of Knuth's MMIX generator.
class WeightGenerator {
 public:
  explicit WeightGenerator(uint64_t seed) : state_(seed) {}

  // The sum or the product is always exact, so no compiler can fuse them and round differently.
  uint16_t draw_bf16(Distribution from) {
    constexpr int range = 1 << 15;
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    const auto draw = static_cast<float>(static_cast<int>(state_ >> 48) - range);
    return static_cast<uint16_t>(
        std::bit_cast<uint32_t>(from.middle + draw * (from.reach / range)) >> 16);
  }

 private:
  uint64_t state_;
};

uint64_t fnv1a(std::string_view text) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const unsigned char byte : text) hash = (hash ^ byte) * 0x100000001B3;
  return hash;
}

}  // namespace

StoredTensor random_tensor(const TensorSpec& spec, WeightType type) {
  constexpr float least_exact_in_f16 = 0x1p-17F;
  const int64_t rows = spec.shape.size() == 2 ? spec.shape.front() : 1;
  const int64_t cols = spec.shape.back();
  const Distribution distribution = distribution_of(spec);
  WeightGenerator generator(fnv1a(spec.name));
  std::vector<float> values(rows + cols - 1);
  for (float& value : values) {
    value = from_bf16(generator.draw_bf16(distribution));
    if (std::abs(value) < least_exact_in_f16) value = 0;
  }
  return {type, rows, cols,
          [values = std::move(values)](int64_t row, int64_t first_col, std::span<float> out) {
            std::copy_n(values.begin() + row + first_col, out.size(), out.begin());
          }};
}

std::string random_safetensors(std::span<const TensorSpec> specs) {
  WeightGenerator generator(1);
  std::vector<std::string> entries;
  std::vector<uint16_t> values;
  for (const TensorSpec& spec : specs) {
    const Distribution distribution = distribution_of(spec);
    const size_t first = values.size();
    size_t count = 1;
    for (const int64_t extent : spec.shape) count *= extent;
    for (size_t i = 0; i < count; ++i) values.push_back(generator.draw_bf16(distribution));
    entries.push_back(
        fmt::format(R"("{}": {{"dtype": "BF16", "shape": [{}], "data_offsets": [{}, {}]}})",
                    spec.name, fmt::join(spec.shape, ", "), 2 * first, 2 * values.size()));
  }

  const std::string header = fmt::format("{{{}}}", fmt::join(entries, ", "));
  const uint64_t header_size = header.size();
  std::string bytes(reinterpret_cast<const char*>(&header_size), sizeof header_size);
  bytes += header;
  bytes.append(reinterpret_cast<const char*>(values.data()), 2 * values.size());
  return bytes;
}

}  // namespace llmbench::engine
