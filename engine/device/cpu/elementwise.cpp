#include <algorithm>
#include <cmath>
#include <numbers>

#include "engine/device/cpu/kernels.h"

// Highway compiles the rest of this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/device/cpu/elementwise.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include "engine/device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace llmbench::engine::cpu::HWY_NAMESPACE {

// The sum of term(tag, i) over a row. Floats hold short runs only, so that small terms still count.
template <typename Term>
HWY_INLINE double sum_over(size_t size, const Term& term) {
  double total = 0;
  size_t i = 0;
  while (i + lanes <= size) {
    Floats sums = hn::Zero(f32);
    for (int run = 0; run < 64 && i + lanes <= size; ++run, i += lanes) sums += term(f32, i);
    total += hn::GetLane(hn::SumOfLanes(f32, sums));
  }
  for (; i < size; ++i) total += hn::GetLane(term(hn::CappedTag<float, 1>(), i));
  return total;
}

HWY_INLINE float largest_of(const float* values, size_t size) {
  if (size < lanes) return *std::max_element(values, values + size);
  Floats largest = hn::LoadU(f32, values + size - lanes);
  for (size_t i = 0; i + lanes < size; i += lanes) {
    largest = hn::Max(largest, hn::LoadU(f32, values + i));
  }
  return hn::GetLane(hn::MaxOfLanes(f32, largest));
}

void add_rows(float* sum, const float* delta, int size) {
  for_each_vector(size, [&](auto d, size_t i) HWY_ATTR {
    hn::StoreU(hn::LoadU(d, sum + i) + hn::LoadU(d, delta + i), d, sum + i);
  });
}

void normalize_row(const float* in, const float* weight, const float* bias, float epsilon, int size,
                   float* out) {
  const auto value = [&](auto d, size_t i) HWY_ATTR { return hn::LoadU(d, in + i); };
  const float mean = bias != nullptr ? static_cast<float>(sum_over(size, value) / size) : 0;
  const auto centred = [&](auto d, size_t i) HWY_ATTR { return value(d, i) - hn::Set(d, mean); };
  const double squares =
      sum_over(size, [&](auto d, size_t i) HWY_ATTR { return centred(d, i) * centred(d, i); });
  const auto scale = static_cast<float>(1 / std::sqrt(squares / size + epsilon));
  for_each_vector(size, [&](auto d, size_t i) HWY_ATTR {
    const auto scaled = centred(d, i) * hn::Set(d, scale) * hn::LoadU(d, weight + i);
    hn::StoreU(bias != nullptr ? scaled + hn::LoadU(d, bias + i) : scaled, d, out + i);
  });
}

double exponentiate_all(float* values, size_t size, float scale) {
  const float largest = largest_of(values, size);
  return sum_over(size, [&](auto d, size_t i) HWY_ATTR {
    const auto weight =
        flushed_exp(d, (hn::LoadU(d, values + i) - hn::Set(d, largest)) * hn::Set(d, scale));
    hn::StoreU(weight, d, values + i);
    return weight;
  });
}

void maxima_of(const float* values, size_t size, float* maxima) {
  for (size_t first = 0; first < size; first += maxima_span) {
    *maxima++ = largest_of(values + first, std::min<size_t>(maxima_span, size - first));
  }
}

// Element i pairs with element i + head_dim / 2, as in Hugging Face's Llama.
void rotate_heads(float* qkv, const HeadLayout& heads, const float* frequencies, int position) {
  const int half = heads.head_dim / 2;
  for_each_vector(half, [&](auto d, size_t i) HWY_ATTR {
    // The angle is a float, as in transformers. Highway's sine needs its whole turns taken off.
    constexpr double turn = 2 * std::numbers::pi;
    HWY_ALIGN float angles[lanes];
    for (size_t lane = 0; lane < hn::Lanes(d); ++lane) {
      const double angle = static_cast<float>(position) * frequencies[i + lane];
      angles[lane] = static_cast<float>(angle - turn * std::floor(angle / turn));
    }
    const auto cosine = hn::Cos(d, hn::Load(d, angles));
    const auto sine = hn::Sin(d, hn::Load(d, angles));
    for (int head = 0; head < heads.query_heads + heads.kv_heads; ++head) {
      float* pair = qkv + head * heads.head_dim + i;
      const auto first = hn::LoadU(d, pair);
      const auto second = hn::LoadU(d, pair + half);
      hn::StoreU(first * cosine - second * sine, d, pair);
      hn::StoreU(second * cosine + first * sine, d, pair + half);
    }
  });
}

}  // namespace llmbench::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace llmbench::engine::cpu {

HWY_EXPORT(add_rows);
HWY_EXPORT(exponentiate_all);
HWY_EXPORT(maxima_of);
HWY_EXPORT(normalize_row);
HWY_EXPORT(rotate_heads);

void add(float* sum, const float* delta, int size) {
  HWY_DYNAMIC_DISPATCH(add_rows)(sum, delta, size);
}

void normalize(const float* in, const float* weight, const float* bias, float epsilon, int size,
               float* out) {
  HWY_DYNAMIC_DISPATCH(normalize_row)(in, weight, bias, epsilon, size, out);
}

double exponentiate(std::span<float> values, float scale) {
  return HWY_DYNAMIC_DISPATCH(exponentiate_all)(values.data(), values.size(), scale);
}

void find_maxima(std::span<const float> values, std::vector<float>& maxima) {
  maxima.resize((values.size() + maxima_span - 1) / maxima_span);
  HWY_DYNAMIC_DISPATCH(maxima_of)(values.data(), values.size(), maxima.data());
}

void rotate(float* qkv, const HeadLayout& heads, const float* frequencies, int position) {
  HWY_DYNAMIC_DISPATCH(rotate_heads)(qkv, heads, frequencies, position);
}

}  // namespace llmbench::engine::cpu
#endif
