#include "engine/model/checkpoint/positions.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numbers>

namespace llmbench::engine {
namespace {

using FrequencyScaling = std::function<double(double)>;

// Waves that turn often within the original context stay as they are, those that turn seldom are
// slowed by the whole factor, and those between get a blend.
FrequencyScaling read_llama3_scaling(const Settings& rope, double factor, double context) {
  const double seldom = rope.number("low_freq_factor", 0, 1e9);
  const double often = rope.number("high_freq_factor", 0, 1e9);
  if (often <= seldom) rope.fail("high_freq_factor must be above low_freq_factor");
  return [=](double frequency) {
    const double turns = context * frequency / (2 * std::numbers::pi);
    const double kept = std::clamp((turns - seldom) / (often - seldom), 0.0, 1.0);
    return std::lerp(frequency / factor, frequency, kept);
  };
}

FrequencyScaling read_scaling(const Settings& model, const Settings& rope, int max_positions) {
  const std::string type = rope.text("rope_type", rope.text("type", "default"));
  if (type == "default") return std::identity();
  if (type != "linear" && type != "llama3") {
    rope.fail("RoPE scaling " + type + " is not supported, only linear, llama3");
  }
  const double factor = rope.number("factor", 1e-3, 1e9);
  if (type == "linear") return [=](double frequency) { return frequency / factor; };
  constexpr const char* context = "original_max_position_embeddings";
  return read_llama3_scaling(
      rope, factor, model.number(context, 1, 1e9, rope.number(context, 1, 1e9, max_positions)));
}

}  // namespace

std::vector<float> read_rope_frequencies(const Settings& model, int head_dim, int max_positions) {
  for (const char* key : {"rope_interleaved", "use_mrope"}) {
    if (model.flag(key)) model.refuse(key);
  }
  // The settings may be at the top level, or in a section of either the newer or the older name.
  double theta = 10'000;
  FrequencyScaling scale;
  for (const auto& rope :
       {std::optional(model), model.section("rope_parameters"), model.section("rope_scaling")}) {
    if (!rope) continue;
    if (rope->number("partial_rotary_factor", 0, 1, 1) != 1) rope->refuse("partial_rotary_factor");
    if (rope->has("mrope_section")) rope->refuse("mrope_section");
    if (rope->has("full_attention")) rope->refuse("RoPE for each type of layer");
    theta = rope->number("rope_theta", 1, 1e15, theta);
    scale = read_scaling(model, *rope, max_positions);
  }

  std::vector<float> frequencies(head_dim / 2);
  for (int i = 0; i < std::ssize(frequencies); ++i) {
    frequencies[i] = static_cast<float>(scale(std::pow(theta, -2.0 * i / head_dim)));
  }
  return frequencies;
}

// For n heads, a power of two, the slopes fall geometrically to 2^-8. Further heads take every
// other slope of the series for 2n.
std::vector<float> alibi_slopes(int heads) {
  const auto n = static_cast<int>(std::bit_floor(static_cast<unsigned>(heads)));
  std::vector<float> slopes(heads);
  for (int head = 0; head < heads; ++head) {
    const double step = head < n ? head + 1 : head - n + 0.5;
    slopes[head] = static_cast<float>(std::exp2(-8 * step / n));
  }
  return slopes;
}

}  // namespace llmbench::engine
