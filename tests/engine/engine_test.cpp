#include "engine/runtime/engine.h"

#include <gtest/gtest.h>

#include "tests/engine/thread_ranks.h"

namespace llmbench::engine {
namespace {

// The server's threads go on calling the engine for a while after it has stopped.
TEST(StoppedEngine, KeepsNothingOfItsRequestsAndRefusesMore) {
  const Checkpoint checkpoint = Checkpoint::open("builtin:tiny");
  const Limits limits = resolve_limits({.max_num_seqs = 2, .kv_blocks = 64}, checkpoint.config());
  const auto device = test::open_cpu_rank("f32");
  Runner runner(checkpoint, *device, join_group(*device, make_unique_id(*device), 1, 0), limits);
  Engine engine(runner, limits, checkpoint.load_tokenizer(), {}, std::nullopt);
  const auto submit = [&] {
    return engine.submit({.prompt = {5, 6, 7}}, [&](const Output&) { engine.stop(); });
  };
  for (int request = 0; request < 3; ++request) ASSERT_TRUE(submit());

  engine.run();

  const EngineStats stats = engine.stats();
  EXPECT_EQ(stats.generated_tokens, 2);
  EXPECT_EQ(stats.running, 0);
  EXPECT_EQ(stats.waiting, 0);
  EXPECT_EQ(stats.kv_cache_usage, 0);
  EXPECT_FALSE(submit());
}

}  // namespace
}  // namespace llmbench::engine
