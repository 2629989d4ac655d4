// The types in which checkpoints hold weights. Each value of each is exactly a float.
#pragma once

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>

namespace llmbench::engine {

enum class WeightType { bf16, f16, f32 };

constexpr size_t bytes_of(WeightType type) {
  return type == WeightType::f32 ? 4 : 2;
}

inline float from_bf16(uint16_t bits) {
  return std::bit_cast<float>(uint32_t{bits} << 16);
}

inline float from_f16(uint16_t bits) {
  const uint32_t exponent = bits >> 10 & 0x1F;
  const uint32_t fraction = bits & 0x3FF;
  const uint32_t wide_exponent = exponent == 0x1F ? 0xFF : exponent + (127 - 15);
  const float magnitude = exponent == 0
                              ? static_cast<float>(fraction) * 0x1p-24F
                              : std::bit_cast<float>(wide_exponent << 23 | fraction << 13);
  return std::bit_cast<float>(std::bit_cast<uint32_t>(magnitude) | (bits & 0x8000U) << 16);
}

// To nearest, ties to even.
inline uint16_t to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  // Rounding could turn a NaN into an infinity.
  if (std::isnan(value)) return static_cast<uint16_t>(bits >> 16 | 0x40);
  return static_cast<uint16_t>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

}  // namespace llmbench::engine
