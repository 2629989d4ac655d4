#pragma once

#include <cstdint>
#include <span>

namespace llmbench::engine {

// With vLLM's meanings, and applied in its order: penalties, temperature, top-k, top-p.
struct SamplingParams {
  float repetition_penalty = 1;  // once for each distinct token of the prompt or the output
  float frequency_penalty = 0;   // for each occurrence in the output
  float presence_penalty = 0;    // once for each distinct token of the output
  float temperature = 1;         // below 1e-5, the likeliest token is taken
  int top_k = 0;                 // zero keeps all
  float top_p = 1;
};

// One token to choose. The spans must stay valid until the device has been synchronised.
struct SamplingJob {
  SamplingParams params;
  std::span<const int32_t> prompt;
  std::span<const int32_t> output;
  double random;  // uniform in [0, 1)
};

}  // namespace llmbench::engine
