#include "engine/device/cpu/query_tiles.h"

namespace llmbench::engine::cpu {

void make_query_tiles(Tensor qkv, const HeadLayout& heads, const float* slopes, const Batch& batch,
                      Tensor out, std::vector<QueryTile>& tiles) {
  tiles.clear();
  for (int first_head = 0, end_head = 0; first_head < heads.query_heads; first_head = end_head) {
    const int kv_head = heads.kv_head_of(first_head);
    while (end_head < heads.query_heads && heads.kv_head_of(end_head) == kv_head) ++end_head;

    for (size_t row = 0; row < static_cast<size_t>(qkv.rows); ++row) {
      const int32_t* blocks = batch.block_tables + batch.table_starts[row];
      const int position = batch.positions[row];
      bool joins_last = row > 0 && batch.table_starts[row] == batch.table_starts[row - 1] &&
                        position > batch.positions[row - 1];
      for (int head = first_head; head < end_head; ++head, joins_last = true) {
        if (!joins_last || tiles.back().size == QueryTile::capacity) {
          tiles.push_back({.blocks = blocks, .kv_head = kv_head});
        }
        QueryTile& tile = tiles.back();
        tile.queries[tile.size++] = {
            .vector = static_cast<const float*>(qkv.data) + row * qkv.cols + head * heads.head_dim,
            .out = static_cast<float*>(out.data) + row * out.cols + head * heads.head_dim,
            .position = position,
            .slope = slopes != nullptr ? slopes[head] : 0};
      }
    }
  }
}

}  // namespace llmbench::engine::cpu
