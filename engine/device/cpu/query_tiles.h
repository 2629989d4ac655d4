#pragma once

#include <vector>

#include "engine/device/cpu/kernels.h"

namespace llmbench::engine::cpu {

// Replaces `tiles` with every query of a batch, as Device::attend is given it. Those that read the
// same pages are adjacent.
void make_query_tiles(Tensor qkv, const HeadLayout& heads, const float* slopes, const Batch& batch,
                      Tensor out, std::vector<QueryTile>& tiles);

}  // namespace llmbench::engine::cpu
