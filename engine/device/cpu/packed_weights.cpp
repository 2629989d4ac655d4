#include "engine/device/cpu/packed_weights.h"

#include "engine/device/cpu/kernels.h"

namespace llmbench::engine::cpu {
namespace {

// For a value that f16 holds exactly. The compiler's conversion is a slow call without F16C.
uint16_t exactly_f16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const float magnitude = std::abs(value);
  uint32_t narrow = (std::bit_cast<uint32_t>(magnitude) - ((127 - 15) << 23)) >> 13;
  if (magnitude < 0x1p-14F) narrow = static_cast<uint32_t>(magnitude * 0x1p24F);
  if (!std::isfinite(value)) narrow = std::isnan(value) ? 0x7E00 : 0x7C00;
  return static_cast<uint16_t>((bits >> 16 & 0x8000) | narrow);
}

// Calls visit(stored weight, input) along an output's row.
template <typename Stored, typename Visit>
void walk_row(const PackedWeights& weights, int output, const Visit& visit) {
  const int results = weights.shape.results();
  const int panel = output % results / weights.results_per_panel();
  const int column =
      output % results % weights.results_per_panel() + output / results * weights.lanes;
  const size_t width = 2 * weights.lanes;
  const bool paired = weights.shape.type == WeightType::bf16;
  Stored* const first = reinterpret_cast<Stored*>(weights.data + panel * weights.panel_bytes()) +
                        (paired ? 2 * column : column);
  const size_t to_odd = paired ? 1 : width;
  for (int input = 0; input < weights.shape.inputs; ++input) {
    visit(first[(input & ~1) * width + (input & 1) * to_odd], input);
  }
}

}  // namespace

PackedWeights::PackedWeights(const MatrixShape& of) : shape(of), lanes(vector_lanes()) {}

PackedWeights::PackedWeights(const Matrix& matrix)
    : shape(static_cast<const MatrixShape&>(matrix)),
      lanes(vector_lanes()),
      data(static_cast<std::byte*>(matrix.data.get())),
      bias(static_cast<const float*>(matrix.bias.get())) {}

void PackedWeights::write_row(int output, std::span<const float> row) const {
  switch (shape.type) {
    case WeightType::bf16:
      return walk_row<uint16_t>(*this, output, [&](uint16_t& to, int i) { to = to_bf16(row[i]); });
    case WeightType::f16:
      return walk_row<uint16_t>(*this, output,
                                [&](uint16_t& to, int i) { to = exactly_f16(row[i]); });
    case WeightType::f32:
      return walk_row<float>(*this, output, [&](float& to, int i) { to = row[i]; });
  }
}

void PackedWeights::read_row(int output, std::span<float> row) const {
  switch (shape.type) {
    case WeightType::bf16:
      return walk_row<uint16_t>(*this, output,
                                [&](uint16_t from, int i) { row[i] = from_bf16(from); });
    case WeightType::f16:
      return walk_row<uint16_t>(*this, output,
                                [&](uint16_t from, int i) { row[i] = from_f16(from); });
    case WeightType::f32:
      return walk_row<float>(*this, output, [&](float from, int i) { row[i] = from; });
  }
}

}  // namespace llmbench::engine::cpu
