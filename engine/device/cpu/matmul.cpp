#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "engine/device/cpu/kernels.h"

// Highway compiles the rest of this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/device/cpu/matmul.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include "engine/device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace llmbench::engine::cpu::HWY_NAMESPACE {

constexpr hn::RebindToUnsigned<F32> u32;
using Words = hn::Vec<decltype(u32)>;
constexpr int cache_line = 64;
constexpr bool is_avx512 = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3;

HWY_INLINE Floats even_of(Words pairs) {
  return hn::BitCast(f32, hn::ShiftLeft<16>(pairs));
}

HWY_INLINE Floats odd_of(Words pairs) {
  return hn::BitCast(f32, hn::And(pairs, hn::Set(u32, 0xffff0000U)));
}

// A format says how to multiply by a panel's weights for one pair of inputs, in one or two terms.
// Each term has a value for each row, and two vectors of weights.
struct InFloats {
  using Value = float;
  static constexpr int terms = 2;

  static HWY_INLINE Floats spread(const float* value) { return hn::Set(f32, *value); }
  static HWY_INLINE Floats add_product(Floats value, Floats weights, Floats sum) {
#if HWY_ARCH_X86 && HWY_TARGET == HWY_AVX2
    // A tile needs all 16 registers. Given a choice of which operand to overwrite, GCC spills.
    asm("vfmadd231ps %2, %1, %0" : "+x"(sum.raw) : "x"(value.raw), "x"(weights.raw));
    return sum;
#else
    return hn::MulAdd(value, weights, sum);
#endif
  }
};

struct F32Weights : InFloats {
  static constexpr int pair_bytes = 16 * lanes;

  static HWY_INLINE Floats load(const std::byte* pair, int term, int half) {
    return hn::Load(f32, reinterpret_cast<const float*>(pair) + (2 * term + half) * lanes);
  }
};

struct F16Weights : InFloats {
  static constexpr int pair_bytes = 8 * lanes;

  static HWY_INLINE Floats load(const std::byte* pair, int term, int half) {
    const auto* first = reinterpret_cast<const hwy::float16_t*>(pair) + (2 * term + half) * lanes;
    return hn::PromoteTo(f32, hn::Load(hn::Rebind<hwy::float16_t, F32>(), first));
  }
};

struct Bf16Products {
  using Value = uint32_t;
  static constexpr int terms = 1;
  static constexpr int pair_bytes = 8 * lanes;

  static HWY_INLINE Words spread(const uint32_t* values) {
    uint32_t pair = 0;
    std::memcpy(&pair, values, sizeof pair);  // they were written as halves
    return hn::Set(u32, pair);
  }
  static HWY_INLINE Words load(const std::byte* pair, int /*term*/, int half) {
    return hn::Load(u32, reinterpret_cast<const uint32_t*>(pair) + half * lanes);
  }
  static HWY_INLINE Floats add_product(Words values, Words weights, Floats sum) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    // Highway 1.0 has no target that includes this instruction.
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(values.raw), "v"(weights.raw));
    return sum;
#else
    return hn::MulAdd(even_of(values), even_of(weights),
                      hn::MulAdd(odd_of(values), odd_of(weights), sum));
#endif
  }
};

struct Bf16Weights : InFloats {
  static constexpr int pair_bytes = Bf16Products::pair_bytes;

  static HWY_INLINE Floats load(const std::byte* pair, int term, int half) {
    const Words both = Bf16Products::load(pair, 0, half);
    return term == 0 ? even_of(both) : odd_of(both);
  }
};

struct Product {
  float* results_at(size_t row, int panel) const {
    return out + row * weights.shape.results() + panel * weights.results_per_panel();
  }

  const void* in;  // [rows, row_terms] of the format's values
  size_t row_terms;
  const PackedWeights& weights;
  float* out;
};

// Some adjacent rows by some evenly spaced panels.
struct Tile {
  int first_row;
  int first_panel;
  int panel_step = 0;
  // Weights that are needed next. They are fetched at this many bytes for each pair of inputs.
  const std::byte* ahead = nullptr;
  size_t ahead_step = 0;
};

HWY_INLINE Floats times_sigmoid(Floats value, Floats of) {
  return value / (hn::Set(f32, 1) + flushed_exp(f32, hn::Min(hn::Neg(of), hn::Set(f32, 80))));
}

// (1 + tanh(x)) / 2 is sigmoid(2x).
HWY_INLINE Floats gelu(Floats x) {
  const Floats cubic = hn::MulAdd(x * x, hn::Set(f32, 0.044715F), hn::Set(f32, 1)) * x;
  return times_sigmoid(x, cubic * hn::Set(f32, 2 * 0.7978845608F));
}

// Adds the bias to a panel's `sums`, which are [rows, 2 x lanes], activates them and stores them.
HWY_NOINLINE void finish(const Product& product, int first_row, int rows, int panel, float* sums) {
  const PackedWeights& weights = product.weights;
  const Activation activation = weights.shape.activation;
  const size_t results = weights.shape.results();
  const int first = panel * weights.results_per_panel();
  const int width = std::min(weights.results_per_panel(), weights.shape.results() - first);
  HWY_ALIGN float bias[2 * lanes] = {};
  if (weights.bias != nullptr) {
    std::copy_n(weights.bias + first, width, bias);
    if (activation == Activation::swiglu) {
      std::copy_n(weights.bias + results + first, width, bias + lanes);
    }
  }

  float* out = product.results_at(first_row, panel);
  for (int row = 0; row < rows; ++row, sums += 2 * lanes, out += results) {
    Floats low = hn::Load(f32, sums) + hn::Load(f32, bias);
    Floats high = hn::Load(f32, sums + lanes) + hn::Load(f32, bias + lanes);
    if (activation == Activation::swiglu) {
      low = times_sigmoid(low, low) * high;
    } else if (activation == Activation::gelu) {
      low = gelu(low);
      high = gelu(high);
    }
    const bool whole_vectors = width % lanes == 0;
    float* to = whole_vectors ? out : sums;
    hn::StoreU(low, f32, to);
    if (width > lanes) hn::StoreU(high, f32, to + lanes);
    if (!whole_vectors) std::copy_n(sums, width, out);
  }
}

// Keeps rows x panels x 2 vectors of sums in registers.
template <typename Format, int rows, int panels>
void multiply_tile(const Product& product, const Tile& tile) {
  const size_t row_terms = product.row_terms;
  const auto* in = static_cast<const Format::Value*>(product.in) + tile.first_row * row_terms;
  const size_t panel_bytes = product.weights.panel_bytes();
  const size_t to_next_panel = tile.panel_step * panel_bytes;
  const std::byte* pair = product.weights.data + tile.first_panel * panel_bytes;
  const std::byte* ahead = tile.ahead;

  Floats sums[panels][rows][2];
#pragma GCC unroll 12
  for (int i = 0; i < panels * rows; ++i) {
    sums[i / rows][i % rows][0] = sums[i / rows][i % rows][1] = hn::Zero(f32);
  }
  const auto add_term = [&](int term) HWY_ATTR __attribute__((always_inline)) {
#pragma GCC unroll 12
    for (int panel = 0; panel < panels; ++panel) {
      const auto low = Format::load(pair + panel * to_next_panel, term, 0);
      const auto high = Format::load(pair + panel * to_next_panel, term, 1);
#pragma GCC unroll 12
      for (int row = 0; row < rows; ++row) {
        const auto value = Format::spread(in + row * row_terms + term);
        sums[panel][row][0] = Format::add_product(value, low, sums[panel][row][0]);
        sums[panel][row][1] = Format::add_product(value, high, sums[panel][row][1]);
      }
    }
  };

  for (size_t left = row_terms / Format::terms; left > 0; --left) {
    if constexpr (panels == 1) {
#pragma GCC unroll 4
      for (int line = 0; line < Format::pair_bytes; line += cache_line) {
        __builtin_prefetch(ahead + line);
      }
      ahead += tile.ahead_step;
    } else if constexpr (is_avx512) {
      // Intel's prefetcher stops at every 4 KiB, even on a huge page.
      constexpr int lead = 1024;
      constexpr int lines = Format::pair_bytes / cache_line;
#pragma GCC unroll 24
      for (int i = 0; i < panels * lines; ++i)
        __builtin_prefetch(pair + i / lines * to_next_panel + i % lines * cache_line + lead, 0, 2);
    }
    add_term(0);
    if constexpr (Format::terms == 2) {
      asm volatile("" : "+r"(pair));  // Loading again is cheaper than the registers to keep them.
      add_term(1);
    }
    in += Format::terms;
    pair += Format::pair_bytes;
  }
  if (row_terms % Format::terms != 0) add_term(0);

  HWY_ALIGN float stored[panels][rows * 2 * lanes];
#pragma GCC unroll 24
  for (int i = 0; i < panels * rows * 2; ++i) {
    const int panel = i / (2 * rows);
    const int part = i % (2 * rows);
    hn::Store(sums[panel][part / 2][part % 2], f32, stored[panel] + part * lanes);
  }
  for (int panel = 0; panel < panels; ++panel) {
    finish(product, tile.first_row, rows, tile.first_panel + panel * tile.panel_step,
           stored[panel]);
  }
}

// AVX-512 has registers for more rows, but they would crowd the panel out of the cache.
constexpr int tile_rows = is_avx512 ? 8 : 6;

// For a tile of 1, 2 and 3 rows.
constexpr std::array tile_panels = is_avx512 ? std::array{9, 6, 4} : std::array{3, 2, 2};

struct Kernels {
  using Kernel = void (*)(const Product&, const Tile&);

  size_t pair_bytes;
  std::array<Kernel, tile_rows> narrow;                                     // by rows, from 1
  std::array<std::array<Kernel, tile_panels[0]>, tile_panels.size()> wide;  // and then by panels
};

template <typename Format, int... row, int... panel>
constexpr Kernels make_kernels(std::integer_sequence<int, row...> /*of a narrow tile*/,
                               std::integer_sequence<int, panel...> /*of a wide one*/) {
  return {Format::pair_bytes,
          {multiply_tile<Format, row + 1, 1>...},
          {{{multiply_tile<Format, 1, panel + 1>...},
            {multiply_tile<Format, 2, std::min(panel + 1, tile_panels[1])>...},
            {multiply_tile<Format, 3, std::min(panel + 1, tile_panels[2])>...}}}};
}

template <typename Format>
constexpr Kernels kernels_of =
    make_kernels<Format>(std::make_integer_sequence<int, tile_rows>(),
                         std::make_integer_sequence<int, tile_panels[0]>());

// Memory sets the pace. A core reads it fastest as several long streams at once, so each thread's
// share of the panels is cut into that many parts, and a tile takes a panel of each.
void multiply_few_rows(const Kernels& kernels, const Product& product, int rows,
                       ThreadPool& threads) {
  const auto divide_up = [](int whole, int part) { return (whole + part - 1) / part; };
  const int64_t panels = product.weights.panels();
  const int shares = threads.size();
  const int most = tile_panels[rows - 1];
  const int tiles = divide_up(divide_up(product.weights.panels(), shares), most);  // in a share
  const auto cost = static_cast<int64_t>(product.weights.bytes()) / (shares * tiles);
  threads.for_each(shares * tiles, cost, [&](int item, int /*thread*/) {
    const auto first = static_cast<int>(panels * (item / tiles) / shares) + item % tiles;
    const auto end = static_cast<int>(panels * (item / tiles + 1) / shares);
    if (first >= end) return;
    const Kernels::Kernel kernel = kernels.wide[rows - 1][divide_up(end - first, tiles) - 1];
    kernel(product, {0, first, tiles, product.weights.data});
  });
}

// The multipliers set the pace. A band of rows stays in the second-level cache while the panels go
// by, and a panel stays in the first while the band's tiles take turns, and fetch the next one.
void multiply_many_rows(const Kernels& kernels, const Product& product, int rows,
                        ThreadPool& threads) {
  constexpr size_t band_bytes = 256 << 10;
  const PackedWeights& weights = product.weights;
  const int panels = weights.panels();
  const int tiles = (rows + tile_rows - 1) / tile_rows;
  const size_t tile_bytes = tile_rows * std::max<size_t>(product.row_terms, 1) * sizeof(float);
  const int tiles_per_band = std::max(8, static_cast<int>(band_bytes / tile_bytes));
  const int bands = (tiles + tiles_per_band - 1) / tiles_per_band;
  const auto cost = static_cast<int64_t>(weights.panel_bytes() * rows / bands / 2);
  threads.for_each(bands * panels, cost, [&](int item, int /*thread*/) {
    const int panel = item % panels;
    const int first = item / panels * tiles / bands;
    const int end = (item / panels + 1) * tiles / bands;
    const size_t ahead_step = (kernels.pair_bytes + end - first - 1) / (end - first);
    const std::byte* ahead = weights.data + (panel + 1) * weights.panel_bytes();
    for (int64_t tile = first; tile < end; ++tile, ahead += ahead_step * weights.input_pairs()) {
      const auto row = static_cast<int>(tile * rows / tiles);
      const auto height = static_cast<int>((tile + 1) * rows / tiles) - row;
      for (int i = 0; i < height; ++i) __builtin_prefetch(product.results_at(row + i, panel), 1);
      kernels.narrow[height - 1](product, {row, panel, 0, ahead, ahead_step});
    }
  });
}

void multiply_with(const Kernels& kernels, const Product& product, int rows, ThreadPool& threads) {
  if (rows == 0) return;
  const bool few = rows <= std::ssize(kernels.wide);
  (few ? multiply_few_rows : multiply_many_rows)(kernels, product, rows, threads);
}

void multiply(const float* in, int rows, const PackedWeights& weights, float* out,
              ThreadPool& threads) {
  const Product product{in, static_cast<size_t>(weights.shape.inputs), weights, out};
  switch (weights.shape.type) {
    case WeightType::bf16:
      return multiply_with(kernels_of<Bf16Weights>, product, rows, threads);
    case WeightType::f16:
      return multiply_with(kernels_of<F16Weights>, product, rows, threads);
    case WeightType::f32:
      return multiply_with(kernels_of<F32Weights>, product, rows, threads);
  }
}

// To nearest, ties to even.
void round_to_bf16(const float* in, int size, uint16_t* out) {
  for_each_vector(size, [&](auto d, size_t i) HWY_ATTR {
    const hn::RebindToUnsigned<decltype(d)> words;
    const hn::Rebind<uint16_t, decltype(d)> halves;
    const auto bits = hn::BitCast(words, hn::LoadU(d, in + i));
    const auto is_odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
    const auto rounded = hn::ShiftRight<16>(bits + hn::Set(words, 0x7fff) + is_odd);
    hn::StoreU(hn::TruncateTo(halves, rounded), halves, out + i);
  });
}

void multiply_in_bf16(const float* in, int rows, const PackedWeights& weights, float* out,
                      ThreadPool& threads, std::vector<uint16_t>& rounded) {
  const int inputs = weights.shape.inputs;
  const size_t pairs = weights.input_pairs();
  if (rounded.size() < 2 * pairs * rows) rounded.resize(2 * pairs * rows);
  threads.for_each(rows, 4 * inputs, [&](size_t row, int /*thread*/) {
    uint16_t* const halves = rounded.data() + 2 * pairs * row;
    round_to_bf16(in + row * inputs, inputs, halves);
    if (inputs % 2 == 1) halves[inputs] = 0;
  });
  multiply_with(kernels_of<Bf16Products>, {rounded.data(), pairs, weights, out}, rows, threads);
}

int target_lanes() {
  return lanes;
}

const char* target_name() {
  return is_avx512 ? "AVX-512" : hwy::TargetName(HWY_TARGET);
}

bool target_has_bf16_products() {
#if HWY_ARCH_X86
  return is_avx512 && __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

}  // namespace llmbench::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace llmbench::engine::cpu {

HWY_EXPORT(multiply);
HWY_EXPORT(multiply_in_bf16);
HWY_EXPORT(target_has_bf16_products);
HWY_EXPORT(target_lanes);
HWY_EXPORT(target_name);

const char* instruction_set() {
  return HWY_DYNAMIC_DISPATCH(target_name)();
}

int vector_lanes() {
  return HWY_DYNAMIC_DISPATCH(target_lanes)();
}

bool has_bf16_products() {
  return HWY_DYNAMIC_DISPATCH(target_has_bf16_products)();
}

void matmul(const float* in, int rows, const PackedWeights& weights, float* out,
            ThreadPool& threads) {
  HWY_DYNAMIC_DISPATCH(multiply)(in, rows, weights, out, threads);
}

void matmul_in_bf16(const float* in, int rows, const PackedWeights& weights, float* out,
                    ThreadPool& threads, std::vector<uint16_t>& scratch) {
  HWY_DYNAMIC_DISPATCH(multiply_in_bf16)(in, rows, weights, out, threads, scratch);
}

}  // namespace llmbench::engine::cpu
#endif
