// What the kernels share. Highway compiles it once for each instruction set, hence the odd guard.
#if defined(LLMBENCH_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LLMBENCH_VECTORS_INL_H
#undef LLMBENCH_VECTORS_INL_H
#else
#define LLMBENCH_VECTORS_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace llmbench::engine::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using F32 = hn::ScalableTag<float>;
using Floats = hn::Vec<F32>;
constexpr F32 f32;
constexpr int lanes = static_cast<int>(hn::MaxLanes(f32));

// Calls body(tag, i) for whole vectors, then for the remaining elements one at a time.
template <typename Body>
HWY_INLINE void for_each_vector(size_t size, const Body& body) {
  size_t i = 0;
  for (; i + lanes <= size; i += lanes) body(f32, i);
  for (; i < size; ++i) body(hn::CappedTag<float, 1>(), i);
}

// exp(x) for x up to 80. It is flushed to zero before it turns subnormal, which is slow.
template <typename Tag, typename Vector>
HWY_INLINE Vector flushed_exp(Tag d, Vector x) {
  const Vector lowest = hn::Set(d, -80);
  return hn::IfThenZeroElse(x < lowest, hn::Exp(d, hn::Max(x, lowest)));
}

}  // namespace llmbench::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
