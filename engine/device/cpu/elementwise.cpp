#include <algorithm>
#include <cmath>

#include "engine/device/cpu/kernels.h"

// Highway compiles the rest of this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/device/cpu/elementwise.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace llmbench::engine::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Calls body(tag, i) for whole vectors, then for the remaining elements one at a time.
template <typename Body>
HWY_INLINE void for_each_vector(size_t size, const Body& body) {
  constexpr hn::ScalableTag<float> whole;
  size_t i = 0;
  for (; i + hn::Lanes(whole) <= size; i += hn::Lanes(whole)) body(whole, i);
  for (; i < size; ++i) body(hn::CappedTag<float, 1>(), i);
}

void add_rows(float* sum, const float* delta, int size) {
  for_each_vector(size, [&](auto d, size_t i) HWY_ATTR {
    hn::StoreU(hn::LoadU(d, sum + i) + hn::LoadU(d, delta + i), d, sum + i);
  });
}

void normalize(const float* in, const float* weight, float epsilon, int size, float* out) {
  float squares = 0;
  for_each_vector(size, [&](auto d, size_t i) HWY_ATTR {
    const auto value = hn::LoadU(d, in + i);
    squares += hn::GetLane(hn::SumOfLanes(d, value * value));
  });
  const float scale = 1 / std::sqrt(squares / static_cast<float>(size) + epsilon);
  for_each_vector(size, [&](auto d, size_t i) HWY_ATTR {
    hn::StoreU(hn::LoadU(d, in + i) * hn::Set(d, scale) * hn::LoadU(d, weight + i), d, out + i);
  });
}

void gate(const float* gate_up, int size, float* out) {
  for_each_vector(size, [&](auto d, size_t i) HWY_ATTR {
    const auto gates = hn::LoadU(d, gate_up + i);
    const auto decay =
        hn::Exp(d, hn::Min(hn::Neg(gates), hn::Set(d, 80)));  // Exp must not overflow
    hn::StoreU(gates / (hn::Set(d, 1) + decay) * hn::LoadU(d, gate_up + size + i), d, out + i);
  });
}

float exponentiate_all(float* values, size_t size, float scale) {
  const float largest = *std::max_element(values, values + size);
  double sum = 0;
  for_each_vector(size, [&](auto d, size_t i) HWY_ATTR {
    const auto exponent = (hn::LoadU(d, values + i) - hn::Set(d, largest)) * hn::Set(d, scale);
    // Flushed to zero before it turns subnormal, which is slow.
    const auto negligible = exponent < hn::Set(d, -80);
    const auto weight =
        hn::IfThenZeroElse(negligible, hn::Exp(d, hn::Max(exponent, hn::Set(d, -80))));
    hn::StoreU(weight, d, values + i);
    sum += hn::GetLane(hn::SumOfLanes(d, weight));
  });
  return static_cast<float>(sum);
}

}  // namespace llmbench::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace llmbench::engine::cpu {

HWY_EXPORT(add_rows);
HWY_EXPORT(exponentiate_all);
HWY_EXPORT(gate);
HWY_EXPORT(normalize);

void add(float* sum, const float* delta, int size) {
  HWY_DYNAMIC_DISPATCH(add_rows)(sum, delta, size);
}

void rms_norm(const float* in, const float* weight, float epsilon, int size, float* out) {
  HWY_DYNAMIC_DISPATCH(normalize)(in, weight, epsilon, size, out);
}

void swiglu(const float* gate_up, int size, float* out) {
  HWY_DYNAMIC_DISPATCH(gate)(gate_up, size, out);
}

float exponentiate(std::span<float> values, float scale) {
  return HWY_DYNAMIC_DISPATCH(exponentiate_all)(values.data(), values.size(), scale);
}

}  // namespace llmbench::engine::cpu
#endif
