#include "engine/runtime/runner.h"

#include <algorithm>
#include <stdexcept>

#include "engine/device/nvtx.h"

namespace llmbench::engine {
namespace {

constexpr size_t header_fields = sizeof(StepHeader) / sizeof(int64_t);
// Past this, launches are a small part of a step.
constexpr int max_graph_sequences = 64;

}  // namespace

Runner::Runner(const Checkpoint& checkpoint, Device& device, std::unique_ptr<Communicator> group,
               const Limits& limits, const std::optional<Fault>& fault)
    : device_(device),
      limits_(limits),
      group_(std::move(group), device, fault),
      model_(checkpoint, device, group_, {limits.step_tokens, limits.sequences, limits.kv_blocks}),
      header_(device.allocate(sizeof(StepHeader))),
      words_(device.allocate(StepPlan::max_words(limits) * sizeof(int32_t))),
      hooks_(make_step_hooks(fault, {device, group_, checkpoint.config(), limits_})),
      no_graphs_from_(fault && fault->spoils_a_call() ? fault->request : INT64_MAX) {
  record_decode_steps();
}

void Runner::record_decode_steps() {
  if (!device_.has_graphs()) return;
  const int largest = std::min(limits_.sequences, max_graph_sequences);
  const auto decode = [&](int size) {
    model_.forward(
        StepPlan::view({.tokens = size, .logits = size}, static_cast<int32_t*>(words_.get())));
  };
  // cuBLAS and NCCL set themselves up at their first calls, which must not be recorded. The words
  // are still zeros, which make a valid step.
  decode(1);
  decode(largest);
  device_.synchronize();
  for (int size = 1; size <= largest; ++size) {
    decode_graphs_.push_back(device_.record([&] { decode(size); }));
  }
}

void Runner::touch_kv_cache() {
  if (limits_.resident_kv_blocks) model_.touch_kv_blocks(*limits_.resident_kv_blocks);
}

ShardedLogits Runner::lead(const StepPlan& plan) {
  const NvtxRange range("step");
  device_.upload(header_.get(), &plan.header, sizeof plan.header);
  device_.upload(words_.get(), plan.words.data(), plan.words.size() * sizeof(int32_t));
  group_.broadcast(header_.get(), header_fields, ncclInt64, 0);
  return begin_step(plan.header);
}

std::optional<std::vector<int32_t>> Runner::step(const StepPlan& plan,
                                                 std::span<const SamplingJob> jobs) {
  std::vector<int32_t> tokens(jobs.size());
  hooks_->planned(plan, jobs);
  try {
    device_.sample(lead(plan), jobs, tokens.data());
  } catch (const StepAbandoned&) {
    device_.synchronize();
    return std::nullopt;
  }
  device_.synchronize();
  return tokens;
}

void Runner::dismiss_followers() {
  const StepHeader stop;
  device_.upload(header_.get(), &stop, sizeof stop);
  group_.broadcast(header_.get(), header_fields, ncclInt64, 0);
  device_.synchronize();
}

void Runner::follow() {
  while (true) {
    const NvtxRange range("step");
    StepHeader header;
    group_.broadcast(header_.get(), header_fields, ncclInt64, 0);
    device_.download(&header, header_.get(), sizeof header);
    device_.synchronize();
    if (!StepPlan::is_possible(header, limits_)) {
      throw std::runtime_error(
          "the step that rank 0 broadcast arrived corrupt, or exceeds this rank's limits");
    }
    if (header.tokens == 0) return;
    try {
      begin_step(header);
    } catch (const StepAbandoned&) {
      continue;
    }
  }
}

ShardedLogits Runner::begin_step(StepHeader header) {
  auto* words = static_cast<int32_t*>(words_.get());
  group_.broadcast(words, header.words, ncclInt32, 0);
  group_.begin_step(header.newest_request);
  hooks_->before_forward(header, words);
  const Batch batch = StepPlan::view(header, words);
  newest_request_ = std::max(newest_request_, header.newest_request);
  if (batch.only_decodes() && batch.token_count <= std::ssize(decode_graphs_) &&
      newest_request_ < no_graphs_from_) {
    decode_graphs_[batch.token_count - 1]();
  } else {
    model_.forward(batch);
  }
  const ShardedLogits logits = model_.gather_logits(batch);
  hooks_->after_forward(logits);
  return logits;
}

}  // namespace llmbench::engine
