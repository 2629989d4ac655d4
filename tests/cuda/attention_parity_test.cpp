#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/cuda/parity.h"

namespace llmbench::test {
namespace {

using namespace engine;

// A sequence's part in a step.
struct Span {
  int cached;
  int tokens;
  int shared = 0;  // of the cached tokens, those in the first sequence's blocks
};

enum class Positions { rope, alibi };

class AttentionParity : public ParityTest {
 protected:
  void check_attention(const HeadLayout& heads, const std::vector<Span>& spans,
                       Positions positions = Positions::rope);
};
INSTANTIATE_TEST_SUITE_P(Cuda, AttentionParity, both_dtypes, dtype_in_name);

// One step fills the cache, and a second attends. The CPU's attention is given the GPU's rotated
// queries and keys, so that their rounding does not loosen the comparison.
void AttentionParity::check_attention(const HeadLayout& heads, const std::vector<Span>& spans,
                                      Positions positions) {
  SCOPED_TRACE(testing::Message() << "head_dim " << heads.head_dim << ", " << heads.query_heads
                                  << " heads from " << heads.first_query_head << ", "
                                  << spans.size() << " sequences");
  std::vector<Sequence> sequences(spans.size());
  std::vector<int32_t> free_blocks(3);
  for (const Span& span : spans)
    free_blocks.resize(free_blocks.size() + (span.cached + span.tokens) / kv_block_tokens + 1);
  const int slots = static_cast<int>(free_blocks.size()) * kv_block_tokens;
  std::iota(free_blocks.begin(), free_blocks.end(), 0);
  std::ranges::shuffle(free_blocks, random());
  std::vector<Chunk> earlier;
  std::vector<Chunk> now;
  for (size_t i = 0; i < spans.size(); ++i) {
    sequences[i].tokens.resize(spans[i].cached + spans[i].tokens);
    sequences[i].cached = spans[i].shared;
    for (int block = 0; block < spans[i].shared / kv_block_tokens; ++block)
      sequences[i].blocks.push_back(sequences[0].blocks[block]);
    while (sequences[i].blocks.size() * kv_block_tokens < sequences[i].tokens.size()) {
      sequences[i].blocks.push_back(free_blocks.back());
      free_blocks.pop_back();
    }
    if (spans[i].cached > spans[i].shared)
      earlier.push_back({&sequences[i], spans[i].cached - spans[i].shared});
    now.push_back({&sequences[i], spans[i].tokens});
  }

  Uploads on_gpu(gpu());
  Uploads on_cpu(cpu());
  const int width = heads.qkv_width();
  const int slot_width = 2 * heads.kv_heads * heads.head_dim;
  void* gpu_cache = on_gpu.blank(slots, slot_width).data;
  void* cpu_cache = on_cpu.blank(slots, slot_width).data;
  Floats frequencies(positions == Positions::rope ? heads.head_dim / 2 : 0);
  for (int i = 0; i < std::ssize(frequencies); ++i)
    frequencies[i] = static_cast<float>(std::pow(1e4, -2.0 * i / heads.head_dim));
  Floats slopes(positions == Positions::alibi ? heads.query_heads : 0);
  for (int i = 0; i < std::ssize(slopes); ++i) slopes[i] = 0.9F / static_cast<float>(1 + 40 * i);

  for (const std::vector<Chunk>* chunks : {&earlier, &now}) {
    if (chunks->empty()) continue;
    const StepPlan plan(*chunks);
    const Batch gpu_batch = upload(on_gpu, plan);
    const Batch cpu_batch = upload(on_cpu, plan);
    const Floats qkv = normal(plan.header.tokens * width, 1.4F);
    const Tensor gpu_qkv = on_gpu.tensor(qkv, width);
    Tensor cpu_qkv = on_cpu.tensor(qkv, width);
    gpu().rotate_and_cache(gpu_qkv, heads, on_gpu.array(frequencies), gpu_batch, gpu_cache);
    cpu().rotate_and_cache(cpu_qkv, heads, on_cpu.array(frequencies), cpu_batch, cpu_cache);
    const Floats rotated = read(gpu(), gpu_qkv);
    expect_close(rotated, read(cpu(), cpu_qkv), 1, 5e-6F);

    cpu_qkv = on_cpu.tensor(rotated, width);
    cpu().rotate_and_cache(cpu_qkv, heads, nullptr, cpu_batch, cpu_cache);
    for (const Chunk& chunk : *chunks) chunk.sequence->cached += chunk.tokens;
    if (chunks == &earlier) continue;

    const Tensor got = on_gpu.blank(gpu_qkv.rows, heads.query_heads * heads.head_dim);
    const Tensor wanted = on_cpu.blank(got.rows, got.cols);
    gpu().attend(gpu_qkv, heads, on_gpu.array(slopes), gpu_batch, gpu_cache, got);
    cpu().attend(cpu_qkv, heads, on_cpu.array(slopes), cpu_batch, cpu_cache, wanted);
    expect_close(read(gpu(), got), read(cpu(), wanted), 1, 3e-5F);
  }
}

// head_dim, first query head, query heads, first KV head, KV heads, queries per KV head.
std::vector<HeadLayout> odd_layouts() {
  return {{6, 4, 5, 1, 2, 3},  {24, 2, 2, 0, 2, 3},   {64, 6, 2, 0, 2, 7},  {80, 0, 2, 0, 2, 1},
          {96, 1, 1, 1, 1, 1}, {16, 0, 11, 0, 1, 11}, {128, 3, 3, 0, 2, 4}, {256, 7, 2, 3, 2, 2}};
}
constexpr HeadLayout llama_2_7b{128, 0, 32, 0, 32, 1};
constexpr HeadLayout half_of_llama_3_8b{128, 16, 16, 4, 4, 4};
constexpr HeadLayout quarter_of_llama_70b{128, 16, 16, 2, 2, 8};
constexpr HeadLayout third_of_qwen_7b{128, 9, 9, 1, 2, 7};
constexpr HeadLayout bloom_3b{80, 0, 32, 0, 32, 1};
constexpr HeadLayout eighth_of_bloom{128, 14, 14, 14, 14, 1};

TEST_P(AttentionParity, InPrefill) {
  for (const HeadLayout& heads : odd_layouts()) check_attention(heads, {{0, 35}});
}

TEST_P(AttentionParity, InDecode) {
  for (const HeadLayout& heads : odd_layouts())
    check_attention(heads, {{0, 1}, {15, 1}, {16, 1}, {31, 1}, {32, 1}, {130, 1}});
}

TEST_P(AttentionParity, InMixedBatches) {
  // The second and third sequences' positions run on as though they were one.
  for (const HeadLayout& heads : odd_layouts())
    check_attention(heads, {{40, 1}, {0, 3}, {3, 2}, {61, 18}, {7, 1}});
}

TEST_P(AttentionParity, WithAlibi) {
  // Heads that are not rotated may have an odd size.
  for (const HeadLayout& heads :
       {HeadLayout{5, 0, 3, 0, 3, 1}, {64, 2, 2, 2, 2, 1}, {24, 2, 3, 0, 2, 3}})
    check_attention(heads, {{70, 1}, {0, 35}, {0, 1}, {61, 18}}, Positions::alibi);
  // So late that slope * position, in f32, would be out by more than the tolerance.
  check_attention({6, 0, 2, 0, 2, 1}, {{4000, 1}, {4000, 3, 4000}}, Positions::alibi);
  if (target().is_emulated) return;
  for (const HeadLayout& heads : {bloom_3b, eighth_of_bloom})
    check_attention(heads, {{2047, 1}, {0, 300}, {1000, 211}}, Positions::alibi);
}

TEST_P(AttentionParity, WithSharedPrefixes) {
  for (const Positions positions : {Positions::rope, Positions::alibi}) {
    // Neighbours begin with the same blocks, and the positions of the last two run on.
    check_attention({24, 2, 2, 0, 2, 3},
                    {{50, 1}, {48, 1, 48}, {32, 21, 32}, {40, 1, 16}, {16, 16, 16}, {32, 3, 32}},
                    positions);
    // The shared blocks are written in the very step that reads them.
    check_attention({24, 2, 2, 0, 2, 3}, {{0, 40}, {32, 5, 32}, {16, 1, 16}}, positions);
  }
}

TEST_P(AttentionParity, OverLongContexts) {
  check_attention({24, 1, 3, 0, 2, 2}, {{1300, 1}});
  check_attention({6, 0, 1, 0, 1, 1}, {{511, 1}, {2, 1}, {512, 1}});
  check_attention({6, 0, 1, 0, 1, 1}, {{700, 5}, {300, 1}});
  check_attention({6, 0, 2, 0, 1, 2}, std::vector<Span>(70, {3, 1}));
  if (target().is_emulated) return;
  for (const HeadLayout& heads :
       {llama_2_7b, half_of_llama_3_8b, quarter_of_llama_70b, third_of_qwen_7b}) {
    check_attention(heads, {{4000, 1}});
    check_attention(heads, std::vector<Span>(64, {40, 1}));
    check_attention(heads, {{900, 1}, {0, 300}, {1000, 211}});
  }
  check_attention({64, 0, 4, 0, 1, 4}, {{100'000, 1}, {5, 1}});
}

}  // namespace
}  // namespace llmbench::test
