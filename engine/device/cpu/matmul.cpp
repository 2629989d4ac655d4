// Weights are packed in panels of two vectors' worth of outputs: [panel][input][lane], each 32-bit
// lane holding the bf16 weights of outputs `lane` and `lane + lanes`. One load, a shift and a mask
// then give two vectors of f32, and a panel is read from memory in order.

#include <algorithm>
#include <array>
#include <bit>

#include "engine/device/cpu/kernels.h"

// Highway compiles the rest of this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/device/cpu/matmul.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace llmbench::engine::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> f32;
constexpr hn::ScalableTag<uint32_t> u32;
constexpr int lanes = static_cast<int>(hn::MaxLanes(f32));
constexpr int panel_width = 2 * lanes;

int target_panel_width() {
  return panel_width;
}

const char* target_name() {
  return hwy::TargetName(HWY_TARGET);
}

// Keeps rows x panels x 2 sums in registers.
template <int rows, int panels>
void multiply_tile(const float* in, PackedWeights weights, int first_panel, float* out) {
  const size_t inputs = weights.inputs;
  const auto* pairs =
      reinterpret_cast<const uint32_t*>(weights.data) + first_panel * inputs * lanes;
  hn::Vec<decltype(f32)> sums[rows][2 * panels];
  for (auto& row : sums) std::fill_n(row, 2 * panels, hn::Zero(f32));

  for (size_t input = 0; input < inputs; ++input) {
#pragma GCC unroll 4
    for (int panel = 0; panel < panels; ++panel) {
      const auto pair = hn::Load(u32, pairs + (panel * inputs + input) * lanes);
      const auto low = hn::BitCast(f32, hn::ShiftLeft<16>(pair));
      const auto high = hn::BitCast(f32, hn::And(pair, hn::Set(u32, 0xffff0000U)));
#pragma GCC unroll 8
      for (int row = 0; row < rows; ++row) {
        const auto value = hn::Set(f32, in[row * inputs + input]);
        sums[row][2 * panel] = hn::MulAdd(value, low, sums[row][2 * panel]);
        sums[row][2 * panel + 1] = hn::MulAdd(value, high, sums[row][2 * panel + 1]);
      }
    }
  }

  HWY_ALIGN float tile[rows][panels * panel_width];
#pragma GCC unroll 8
  for (int row = 0; row < rows; ++row) {
#pragma GCC unroll 8
    for (int part = 0; part < 2 * panels; ++part) {
      hn::Store(sums[row][part], f32, tile[row] + part * lanes);
    }
  }
  const int first = first_panel * panel_width;
  const int width = std::min(panels * panel_width, weights.outputs - first);
  for (size_t row = 0; row < rows; ++row) {
    std::copy_n(tile[row], width, out + row * weights.outputs + first);
  }
}

void multiply(const float* in, int rows, PackedWeights weights, float* out) {
  constexpr int tile_rows = 5;
  constexpr int rows_in_cache = 16 * tile_rows;
  constexpr std::array tiles{multiply_tile<1, 1>, multiply_tile<2, 1>, multiply_tile<3, 1>,
                             multiply_tile<4, 1>, multiply_tile<tile_rows, 1>};
  const int panel_count = (weights.outputs + panel_width - 1) / panel_width;

  // With few rows, several panels at once give the multipliers and the prefetcher enough to do.
  int first_panel = 0;
  for (; rows == 1 && first_panel + 4 <= panel_count; first_panel += 4) {
    multiply_tile<1, 4>(in, weights, first_panel, out);
  }
  for (; rows == 2 && first_panel + 2 <= panel_count; first_panel += 2) {
    multiply_tile<2, 2>(in, weights, first_panel, out);
  }

  for (int block = 0; block < rows; block += rows_in_cache) {
    const int block_end = std::min(rows, block + rows_in_cache);
    for (int panel = first_panel; panel < panel_count; ++panel) {
      for (int row = block; row < block_end; row += tile_rows) {
        tiles[std::min(tile_rows, block_end - row) - 1](
            in + static_cast<size_t>(row) * weights.inputs, weights, panel,
            out + static_cast<size_t>(row) * weights.outputs);
      }
    }
  }
}

}  // namespace llmbench::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace llmbench::engine::cpu {
namespace {

HWY_EXPORT(multiply);
HWY_EXPORT(target_name);
HWY_EXPORT(target_panel_width);

// An output's weights are every `stride`th element from `first`.
struct PackedRow {
  uint16_t* first;
  size_t stride;
};

PackedRow find_row(PackedWeights weights, int output) {
  const size_t width = HWY_DYNAMIC_DISPATCH(target_panel_width)();
  const size_t column = output % width;
  const size_t lanes = width / 2;
  return {weights.data + (output - column) * weights.inputs + column % lanes * 2 + column / lanes,
          width};
}

}  // namespace

const char* instruction_set() {
  return HWY_DYNAMIC_DISPATCH(target_name)();
}

size_t packed_bytes(int outputs, int inputs) {
  const size_t width = HWY_DYNAMIC_DISPATCH(target_panel_width)();
  return (outputs + width - 1) / width * width * inputs * sizeof(uint16_t);
}

void pack_row(PackedWeights weights, int output, const uint16_t* row) {
  const auto [first, stride] = find_row(weights, output);
  for (int input = 0; input < weights.inputs; ++input) first[input * stride] = row[input];
}

void unpack_row(PackedWeights weights, int output, float* row) {
  const auto [first, stride] = find_row(weights, output);
  for (int input = 0; input < weights.inputs; ++input) {
    row[input] = std::bit_cast<float>(uint32_t{first[input * stride]} << 16);
  }
}

void matmul(const float* in, int rows, PackedWeights weights, float* out) {
  HWY_DYNAMIC_DISPATCH(multiply)(in, rows, weights, out);
}

}  // namespace llmbench::engine::cpu
#endif
