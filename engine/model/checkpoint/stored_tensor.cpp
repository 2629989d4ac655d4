#include "engine/model/checkpoint/stored_tensor.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <stdexcept>
#include <type_traits>

#include <fmt/core.h>

namespace llmbench::engine {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors are little-endian");

template <typename Stored, typename Out, typename Convert>
void read_row(const StoredTensor& tensor, int64_t row, int64_t first_col, std::span<Out> out,
              Convert convert) {
  if (row < 0 || row >= tensor.rows || first_col < 0 || first_col > tensor.cols - std::ssize(out)) {
    throw std::out_of_range(fmt::format("{} values at [{}, {}] are outside a {} × {} tensor",
                                        out.size(), row, first_col, tensor.rows, tensor.cols));
  }
  if (out.empty()) return;
  const std::byte* source = tensor.data + (row * tensor.row_step + first_col) * sizeof(Stored);
  if constexpr (std::is_same_v<Convert, std::identity>) {
    std::memcpy(out.data(), source, out.size_bytes());
  } else {
    for (Out& value : out) {
      Stored stored;
      std::memcpy(&stored, source, sizeof stored);
      source += sizeof stored;
      value = convert(stored);
    }
  }
}

}  // namespace

void StoredTensor::read_bf16(int64_t row, int64_t first_col, std::span<uint16_t> out) const {
  switch (type) {
    case WeightType::bf16:
      return read_row<uint16_t>(*this, row, first_col, out, std::identity());
    case WeightType::f16:
      return read_row<uint16_t>(*this, row, first_col, out,
                                [](uint16_t bits) { return to_bf16(from_f16(bits)); });
    case WeightType::f32:
      return read_row<float>(*this, row, first_col, out, to_bf16);
  }
}

void StoredTensor::read_f32(int64_t row, int64_t first_col, std::span<float> out) const {
  switch (type) {
    case WeightType::bf16:
      return read_row<uint16_t>(*this, row, first_col, out, from_bf16);
    case WeightType::f16:
      return read_row<uint16_t>(*this, row, first_col, out, from_f16);
    case WeightType::f32:
      return read_row<float>(*this, row, first_col, out, std::identity());
  }
}

}  // namespace llmbench::engine
