// The CUDA back end's host code, and the engine on top of it, against the doubles.

#include <algorithm>
#include <future>
#include <numeric>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "engine/device/cuda/cuda_device.h"
#include "engine/device/out_of_memory.h"
#include "tests/cuda/emulation/machine.h"
#include "tests/cuda/generation.h"
#include "tests/cuda/target.h"
#include "tests/support/process.h"

namespace llmbench::test {
namespace {

using namespace engine;
using emulation::Activity;
using emulation::activity;
using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

class CudaHostCode : public testing::Test {
 protected:
  void SetUp() override { emulation::install({}); }
  void TearDown() override {
    emulation::install({});
    EXPECT_EQ(emulation::live_resources(), 0);
  }
};

std::unique_ptr<Communicator> alone_on(const Device& device) {
  return join_group(device, make_unique_id(device), 1, 0);
}

class CudaTwoRanks : public CudaHostCode,
                     public testing::WithParamInterface<std::tuple<const char*, bool>> {};
INSTANTIATE_TEST_SUITE_P(Tiny, CudaTwoRanks,
                         testing::Combine(testing::Values("bf16", "f16"), testing::Bool()),
                         [](const auto& test) {
                           return std::string(std::get<0>(test.param)) +
                                  (std::get<1>(test.param) ? "_graphs" : "");
                         });

TEST_P(CudaTwoRanks, GiveTheCpusTokensWithOneWaitAStepAndNoAllocation) {
  const char* dtype = std::get<0>(GetParam());
  const bool graphs = std::get<1>(GetParam());
  const auto gpu = open_gpu(dtype, 0, graphs);
  const ncclUniqueId id = make_unique_id(*gpu);
  auto follower = std::async(std::launch::async, [&] {
    const auto own = open_gpu(dtype, 1, graphs);
    Runner runner(tiny_model(), *own, join_group(*own, id, 2, 1), small_limits());
    activity() = {};
    runner.follow();
    return Activity(activity());
  });
  Runner leader(tiny_model(), *gpu, join_group(*gpu, id, 2, 0), small_limits());

  std::vector<Sequence> sequences = some_requests(tiny_model());
  int steps = 0;
  int decode_steps = 0;
  generate(tiny_model(), sequences, 6, [&](const StepPlan& plan) {
    activity() = {};
    std::vector<int32_t> tokens = greedy_step(leader, plan);
    const bool decodes = plan.header.tokens == plan.header.logits;
    EXPECT_EQ(activity().allocations, 0);
    EXPECT_EQ(activity().synchronisations, 1);
    EXPECT_EQ(std::ranges::count(activity().calls, "cudaStreamSynchronize"), 1);
    EXPECT_EQ(std::ranges::count(activity().calls, "cublasGemmEx") == 0, graphs && decodes);
    ++steps;
    decode_steps += decodes ? 1 : 0;
    return tokens;
  });
  leader.dismiss_followers();
  const Activity followed = follower.get();
  EXPECT_GE(decode_steps, 5);
  EXPECT_EQ(followed.allocations, 0);
  EXPECT_EQ(followed.synchronisations, steps + 1);  // the last is for its dismissal
  EXPECT_EQ(std::ranges::count(followed.calls, "cudaGraphLaunch"), graphs ? decode_steps : 0);

  // Rounding may put a close second first, but seldom.
  const auto reference = reference_logits(tiny_model(), sequences);
  int firsts = 0;
  for (size_t i = 0; i < sequences.size(); ++i) {
    int position = sequences[i].prompt_tokens;
    for (const Floats& logits : reference[i]) {
      const float shortfall = std::ranges::max(logits) - logits.at(sequences[i].tokens[position++]);
      EXPECT_LE(shortfall, logit_tolerance(logits, gpu->activation_type()));
      firsts += shortfall == 0 ? 1 : 0;
    }
  }
  EXPECT_GE(firsts, 4 * 6 - 2);
}

// Makes every kind of call that the back end has, on the least data.
void use_everything() {
  const auto gpu = open_gpu("f16");
  const auto group = alone_on(*gpu);
  Uploads uploads(*gpu);
  Sequence sequence{.tokens = {0, 1}, .blocks = {0}, .sampling = {.presence_penalty = 1}};
  const Chunk chunk{&sequence, 2};
  const StepPlan plan({&chunk, 1});
  const Batch batch = StepPlan::view(plan.header, uploads.array(plan.words));
  Matrix matrix = uploads.matrix(Floats(6 * 6), 6);
  matrix.bias = gpu->allocate(6 * sizeof(float));
  const Norm norm{gpu->allocate(6 * sizeof(float)), nullptr, 1};
  const Buffer memory = gpu->allocate(1024);
  const auto at = [&](int offset) { return static_cast<std::byte*>(memory.get()) + offset; };
  const auto* zeros = reinterpret_cast<const float*>(at(0));
  const Tensor a{at(64), 2, 6};
  const Tensor b{at(128), 2, 6};
  const HeadLayout heads{2, 0, 1, 0, 1, 1};

  const Device::Graph graph = gpu->record([&] {
    gpu->embed(matrix, 0, batch, a);
    group->all_reduce(a.data, a.size(), ncclFloat16, ncclSum);
  });
  graph();
  gpu->norm(a, norm, b);
  gpu->add_and_norm(a, b, norm, b);
  gpu->prolong("linear", std::chrono::nanoseconds(1));
  gpu->linear(a, matrix, b);
  gpu->rotate_and_cache(b, heads, zeros, batch, at(256));
  gpu->attend(b, heads, zeros, batch, at(256), {a.data, 2, 2});
  matrix.activation = Activation::swiglu;
  gpu->linear_and_activate(a, matrix, b, {at(192), 2, 3});
  gpu->select_rows(b, batch.logit_rows, {a.data, 1, 6});
  gpu->apply_penalties({a.data, 1, 6}, 0, batch);
  group->all_gather(a.data, b.data, 6, ncclFloat16);
  group->broadcast(b.data, 6, ncclFloat16, 0);
  const SamplingJob job{};
  int32_t token = 0;
  gpu->sample({b.data, 1, 6, 6}, {&job, 1}, &token);
  read(*gpu, b);
}

TEST_F(CudaHostCode, ReportsWhicheverCallFailsAndLeaksNothing) {
  use_everything();
  const std::vector<std::string> calls = activity().calls;
  ASSERT_THAT(calls, testing::IsSupersetOf({"cudaGraphLaunch", "cublasGemmEx", "ncclAllGather"}));
  // The last call is a destructor's, which can only warn.
  for (size_t failing = 0; failing + 1 < calls.size(); ++failing) {
    const std::string& name = calls[failing];
    SCOPED_TRACE(name + ", call " + std::to_string(failing));
    activity() = {.failing_call = failing};
    const char* cause = name.starts_with("cuda") ? "unknown error" : "internal";
    // A launch is known by its kernel's name.
    const std::string subject = name == "cudaLaunchKernelEx" ? "failed" : name;
    EXPECT_THAT(use_everything,
                ThrowsMessage<std::runtime_error>(AllOf(HasSubstr(subject), HasSubstr(cause))));
    ASSERT_EQ(emulation::live_resources(), 0);
  }
  activity() = {.failing_call = calls.size() - 1};
  testing::internal::CaptureStderr();
  use_everything();
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr(calls.back() + " failed"));
}

TEST_F(CudaHostCode, OutOfMemorySaysWhatIsNeededAndWhatToLower) {
  emulation::install({.gpu_bytes = size_t{40} << 20});
  const auto gpu = open_gpu("bf16");
  // A block is 16 tokens' keys and values, in 4 layers of 3 heads of 16 elements: 12 KiB.
  const Limits limits = resolve_limits({.kv_blocks = 4096}, tiny_model().config());
  EXPECT_THAT(
      [&] { Runner(tiny_model(), *gpu, alone_on(*gpu), limits); },
      ThrowsMessage<OutOfDeviceMemory>(AllOf(
          HasSubstr("GPU 0 is out of memory"), HasSubstr("12.0 MiB more"), HasSubstr("of 40.0 MiB"),
          HasSubstr("48.0 MiB for 4096 KV blocks"), HasSubstr("lower kv_blocks"))));
  EXPECT_NO_THROW(Runner(tiny_model(), *gpu, alone_on(*gpu), small_limits()));
}

TEST_F(CudaHostCode, CallsCublasAndNcclBeforeItRecordsThem) {
  const auto gpu = open_gpu("bf16");
  const Runner runner(tiny_model(), *gpu, alone_on(*gpu), small_limits());
  const std::vector<std::string>& calls = activity().calls;
  const auto capture = std::ranges::find(calls, "cudaStreamBeginCapture");
  ASSERT_NE(capture, calls.end());
  EXPECT_THAT(std::vector(calls.begin(), capture),
              testing::IsSupersetOf({"cublasGemmEx", "ncclAllReduce"}));
}

TEST_F(CudaHostCode, RefusesHeadsTooWideBeforeItLoadsAnything) {
  const auto gpu = open_gpu("bf16");
  Sharding sharding(tiny_model().config(), 1, 0);
  sharding.heads.head_dim = 258;
  activity() = {};
  EXPECT_THAT([&] { Weights(tiny_model(), sharding, *gpu); },
              ThrowsMessage<std::runtime_error>(HasSubstr("head_dim is 258")));
  EXPECT_EQ(activity().allocations, 0);
}

TEST_F(CudaHostCode, ChoosesADtypeForTheCheckpointAndRefusesF32) {
  EXPECT_EQ(gpu_dtype("auto", WeightType::f16), "f16");
  EXPECT_EQ(gpu_dtype("auto", WeightType::bf16), "bf16");
  EXPECT_EQ(gpu_dtype("auto", WeightType::f32), "bf16");
  EXPECT_EQ(gpu_dtype("bf16", WeightType::f16), "bf16");
  EXPECT_EQ(open_gpu("auto")->description(), "cuda (Emulated GPU, bf16)");
  EXPECT_THAT([] { open_gpu("f32"); },
              ThrowsMessage<std::runtime_error>(HasSubstr("a GPU cannot run in dtype f32")));
}

TEST_F(CudaHostCode, ProlongsALinearLayerWithABiasInAGraphAndOutOfOne) {
  const auto gpu = open_gpu("bf16");
  Uploads uploads(*gpu);
  Matrix matrix = uploads.matrix({2}, 1);
  matrix.bias = uploads.buffer({1});
  const Tensor in = uploads.tensor({3}, 1);
  const Tensor out = uploads.blank(1, 1);
  const Device::Graph direct = [&] { gpu->linear(in, matrix, out); };
  for (const Device::Graph& run : {direct, gpu->record(direct)}) {
    const size_t naps = emulation::kernel_naps();
    gpu->prolong("linear", Device::for_ever);
    run();
    ASSERT_TRUE(eventually([&] { return emulation::kernel_naps() > naps; }));
    gpu->allocate(1).reset();  // which ends the wait
    EXPECT_EQ(read(*gpu, out), Floats{7});
  }
}

TEST_F(CudaHostCode, TheEndlessPenaltyKernelEndsWithTheDevice) {
  auto gpu = open_gpu("bf16");
  auto runner = std::make_unique<Runner>(tiny_model(), *gpu, alone_on(*gpu), small_limits());
  Sequence sequence{.tokens = {7}, .blocks = {0}, .sampling = {.repetition_penalty = 2}};
  const Chunk chunk{&sequence, 1};
  const StepPlan plan({&chunk, 1});
  gpu->prolong("apply_penalties", Device::for_ever);
  runner->lead(plan);
  ASSERT_TRUE(eventually([] { return emulation::kernel_naps() > 100; }));
  runner.reset();
  gpu.reset();
}

TEST_F(CudaHostCode, CopiesMoreThanItCanStage) {
  const auto gpu = open_gpu("bf16");
  std::vector<uint32_t> sent(4'500'001);
  std::iota(sent.begin(), sent.end(), 0);
  std::vector<uint32_t> received(sent.size());
  Uploads uploads(*gpu);
  gpu->download(received.data(), uploads.array(sent), sent.size() * sizeof(uint32_t));
  gpu->synchronize();
  EXPECT_TRUE(received == sent);
}

TEST_F(CudaHostCode, TakesGpusOnlyIfThereAreEnoughThatWork) {
  const auto choose = [](const char* kind, int ranks, bool share = false) {
    return choose_device({.kind = kind, .share_gpu = share, .library_folder = target().cuda_folder},
                         ranks);
  };
  const auto expect_refusal = [&](const emulation::Machine& machine, const char* cause) {
    emulation::install(machine);
    EXPECT_THAT([&] { choose("cuda", 2); }, ThrowsMessage<std::runtime_error>(HasSubstr(cause)));
    EXPECT_EQ(choose("auto", 2), "cpu");
  };
  EXPECT_EQ(choose("auto", 2), "cuda");
  EXPECT_EQ(choose("cuda", 4, true), "cuda");
  expect_refusal({.gpus = 1}, "2 ranks need 2 GPUs");
  expect_refusal({.gpus = 0}, "no CUDA-capable device");
  expect_refusal({.driver_is_recent = false}, "driver version is insufficient");
  expect_refusal({.compute_capability = 75}, "compute capability 7.5");
}

}  // namespace
}  // namespace llmbench::test
