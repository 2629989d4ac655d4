#include "engine/model/checkpoint/stored_tensor.h"

#include <algorithm>
#include <array>
#include <bit>
#include <stdexcept>

#include <fmt/core.h>

namespace llmbench::engine {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors are little-endian");

WeightType stored_type(const Safetensor& tensor) {
  if (tensor.dtype == "BF16") return WeightType::bf16;
  if (tensor.dtype == "F16") return WeightType::f16;
  if (tensor.dtype == "F32") return WeightType::f32;
  throw std::runtime_error(fmt::format("{}: tensor {} is {}; only BF16, F16 and F32 are supported",
                                       tensor.file.path, tensor.name, tensor.dtype));
}

void copy_bytes(const Safetensor& tensor, size_t offset, std::span<std::byte> out) {
  if (!tensor.file.copy(tensor.bytes.substr(offset, out.size()), out.data())) {
    throw std::runtime_error(fmt::format("{}: tensor {} was cut short while it was being read",
                                         tensor.file.path, tensor.name));
  }
}

template <float (*widen)(uint16_t)>
void read_halves(const Safetensor& tensor, size_t first, std::span<float> out) {
  std::array<uint16_t, 1 << 14> buffer;
  for (size_t done = 0; done < out.size(); done += buffer.size()) {
    const std::span halves(buffer.data(), std::min(buffer.size(), out.size() - done));
    copy_bytes(tensor, (first + done) * sizeof(uint16_t), std::as_writable_bytes(halves));
    for (size_t i = 0; i < halves.size(); ++i) out[done + i] = widen(halves[i]);
  }
}

// With no early exit, so that it vectorises.
bool are_finite(std::span<const float> values) {
  constexpr uint32_t exponent = 0x7F800000;
  uint32_t found = 0;
  for (const float value : values) found |= (std::bit_cast<uint32_t>(value) & exponent) == exponent;
  return found == 0;
}

void read_values(const Safetensor& tensor, WeightType type, size_t first, std::span<float> out) {
  switch (type) {
    case WeightType::bf16:
      return read_halves<from_bf16>(tensor, first, out);
    case WeightType::f16:
      return read_halves<from_f16>(tensor, first, out);
    case WeightType::f32:
      return copy_bytes(tensor, first * sizeof(float), std::as_writable_bytes(out));
  }
}

}  // namespace

void StoredTensor::read(int64_t row, int64_t first_col, std::span<float> out) const {
  if (row < 0 || row >= rows || first_col < 0 || first_col > cols - std::ssize(out)) {
    throw std::out_of_range(fmt::format("{} values at [{}, {}] are outside a {} × {} tensor",
                                        out.size(), row, first_col, rows, cols));
  }
  source(row, first_col, out);
}

StoredTensor open_tensor(const Safetensor& tensor) {
  const WeightType type = stored_type(tensor);
  const int64_t cols = tensor.shape.back();
  return {
      type, tensor.shape.size() == 2 ? tensor.shape.front() : 1, cols,
      [=](int64_t row, int64_t first_col, std::span<float> out) {
        read_values(tensor, type, row * cols + first_col, out);
        if (!are_finite(out)) {
          throw std::runtime_error(fmt::format("{}: tensor {} holds a NaN or an infinity in row {}",
                                               tensor.file.path, tensor.name, row));
        }
      }};
}

}  // namespace llmbench::engine
