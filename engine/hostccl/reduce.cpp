#include "engine/hostccl/reduce.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace llmbench::hostccl {
namespace {

struct Bfloat16 {
  explicit Bfloat16(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    const uint32_t to_nearest_even = 0x7fff + (wide >> 16 & 1);
    bits = std::isnan(value) ? 0x7fc0 : static_cast<uint16_t>((wide + to_nearest_even) >> 16);
  }
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

  uint16_t bits;
};

// Integers wrap, as they do on a GPU.
template <typename T>
using Wrapping = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>,
                                             std::type_identity<T>>::type;

template <typename Stored, typename Sum, typename Combine>
void fold(std::span<const std::byte* const> inputs, Stored* output, size_t count, bool average,
          Combine combine) {
  std::array<Sum, 256> sums;
  for (size_t first = 0; first < count; first += sums.size()) {
    const size_t length = std::min(sums.size(), count - first);
    const auto value = [&](size_t rank, size_t i) {
      return static_cast<Sum>(reinterpret_cast<const Stored*>(inputs[rank])[first + i]);
    };
    for (size_t i = 0; i < length; ++i) {
      sums[i] = static_cast<Sum>(combine(value(0, i), value(1, i)));
    }
    for (size_t rank = 2; rank < inputs.size(); ++rank) {
      for (size_t i = 0; i < length; ++i) {
        sums[i] = static_cast<Sum>(combine(sums[i], value(rank, i)));
      }
    }
    if (average) {
      const auto divisor = static_cast<Sum>(inputs.size());
      for (size_t i = 0; i < length; ++i) sums[i] = static_cast<Sum>(sums[i] / divisor);
    }
    for (size_t i = 0; i < length; ++i) output[first + i] = static_cast<Stored>(sums[i]);
  }
}

template <typename Stored, typename Sum = Stored>
void reduce_as(std::span<const std::byte* const> inputs, std::byte* output, size_t bytes,
               ncclRedOp_t op) {
  const auto with = [&](auto combine) {
    fold<Stored, Sum>(inputs, reinterpret_cast<Stored*>(output), bytes / sizeof(Stored),
                      op == ncclAvg, combine);
  };
  switch (op) {
    case ncclProd:
      return with([](Wrapping<Sum> a, Wrapping<Sum> b) { return a * b; });
    case ncclMax:
      return with([](Sum a, Sum b) { return std::max(a, b); });
    case ncclMin:
      return with([](Sum a, Sum b) { return std::min(a, b); });
    default:
      return with([](Wrapping<Sum> a, Wrapping<Sum> b) { return a + b; });
  }
}

}  // namespace

size_t element_bytes(ncclDataType_t type) {
  constexpr std::array<size_t, ncclNumTypes> sizes{1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
  return sizes.at(type);
}

bool can_reduce(ncclDataType_t type) {
  return type <= ncclBfloat16;
}

void reduce(std::span<const std::byte* const> inputs, std::byte* output, size_t bytes,
            ncclDataType_t type, ncclRedOp_t op) {
  if (inputs.size() == 1) {
    if (output != inputs[0]) std::memmove(output, inputs[0], bytes);
    return;
  }
  constexpr std::array by_type{
      reduce_as<int8_t>,          reduce_as<uint8_t>, reduce_as<int32_t>,
      reduce_as<uint32_t>,        reduce_as<int64_t>, reduce_as<uint64_t>,
      reduce_as<_Float16, float>, reduce_as<float>,   reduce_as<double>,
      reduce_as<Bfloat16, float>,
  };
  by_type.at(type)(inputs, output, bytes, op);
}

}  // namespace llmbench::hostccl
