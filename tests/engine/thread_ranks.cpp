#include "tests/engine/thread_ranks.h"

#include <thread>

#include "engine/runtime/runner.h"
#include "tests/support/process.h"

namespace llmbench::test {

using namespace engine;

std::unique_ptr<Device> open_cpu_rank(const std::string& dtype) {
  return open_device({.kind = "cpu", .dtype = dtype, .threads = 1, .library_folder = library_dir},
                     0);
}

std::vector<std::vector<float>> engine_logits(const Checkpoint& checkpoint, int ranks,
                                              const std::vector<int32_t>& tokens, int prefill,
                                              const std::string& dtype) {
  const Limits limits = resolve_limits({.max_num_seqs = 1, .kv_blocks = 64}, checkpoint.config());
  const auto device = open_cpu_rank(dtype);
  const ncclUniqueId id = make_unique_id(*device);
  std::vector<std::jthread> followers;
  for (int rank = 1; rank < ranks; ++rank) {
    followers.emplace_back([&, rank] {
      const auto own = open_cpu_rank(dtype);
      Runner(checkpoint, *own, join_group(*own, id, ranks, rank), limits).follow();
    });
  }
  Runner leader(checkpoint, *device, join_group(*device, id, ranks, 0), limits);

  // Blocks out of order, so that paging is exercised.
  Sequence sequence;
  for (int block = 0; block < limits.kv_blocks; ++block) sequence.blocks.push_back(block * 37 % 64);
  std::vector<std::vector<float>> results;
  for (int length = prefill; length <= std::ssize(tokens); ++length) {
    sequence.tokens.assign(tokens.begin(), tokens.begin() + length);
    const Chunk chunk{&sequence, sequence.uncached()};
    const StepPlan plan({&chunk, 1});
    const ShardedLogits logits = leader.lead(plan);
    // With one row, the shards lie end to end.
    std::vector<float>& row = results.emplace_back(logits.vocab_size);
    device->download(row.data(), logits.data, row.size() * sizeof(float));
    device->synchronize();
    sequence.cached = length;
  }
  leader.dismiss_followers();
  return results;
}

}  // namespace llmbench::test
