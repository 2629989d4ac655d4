#include "engine/runtime/faults/step_hooks.h"

#include <functional>
#include <utility>
#include <vector>

#include "engine/runtime/faults/local_sampling.h"

namespace llmbench::engine {
namespace {

// Acts in every step, from the first that holds a request or a later one.
class EachStep final : public StepHooks {
 public:
  using Action = std::function<void(const StepHeader&)>;

  EachStep(int64_t first_request, Action action)
      : first_request_(first_request), action_(std::move(action)) {}

  void before_forward(StepHeader& header, int32_t* /*words*/) override {
    begun_ |= header.newest_request >= first_request_;
    if (begun_) action_(header);
  }

 private:
  int64_t first_request_;
  Action action_;
  bool begun_ = false;
};

// Acts once for each request from the first on, as it joins a batch.
class EachRequest final : public StepHooks {
 public:
  EachRequest(int64_t first_request, std::function<void()> action)
      : next_request_(first_request), action_(std::move(action)) {}

  void before_forward(StepHeader& header, int32_t* /*words*/) override {
    for (; next_request_ <= header.newest_request; ++next_request_) action_();
  }

 private:
  int64_t next_request_;
  std::function<void()> action_;
};

// Never destroyed, even at exit.
template <typename Thing>
void keep(Thing thing) {
  thread_local auto* const things = new std::vector<Thing>;
  things->push_back(std::move(thing));
}

}  // namespace

std::unique_ptr<StepHooks> make_step_hooks(const std::optional<Fault>& fault, RankContext rank) {
  using Kind = Fault::Kind;
  Device& device = rank.device;
  const auto on_any_rank = [&](Kind kind) { return fault && fault->kind == kind; };
  const auto on_this_rank = [&](Kind kind) {
    return on_any_rank(kind) && fault->rank == rank.group.rank();
  };

  if (on_this_rank(Kind::slow_rank)) {
    return std::make_unique<EachStep>(
        fault->request,
        [&device, delay = fault->delay](const StepHeader&) { device.prolong("linear", delay); });
  }
  if (on_this_rank(Kind::penalty_hang)) {
    return std::make_unique<EachStep>(fault->request,
                                      [&device, batch = fault->batch](const StepHeader& header) {
                                        if (header.penalised >= batch)
                                          device.prolong("apply_penalties", Device::for_ever);
                                      });
  }
  if (on_this_rank(Kind::leak_memory)) {
    return std::make_unique<EachRequest>(
        fault->request, [bytes = fault->bytes] { keep(std::vector<char>(bytes, 1)); });
  }
  if (on_any_rank(Kind::leak_communicators)) {
    // A group of one takes no shared memory, so the leak cannot fill /dev/shm.
    return std::make_unique<EachRequest>(
        fault->request, [&device] { keep(join_group(device, make_unique_id(device), 1, 0)); });
  }
  if (on_any_rank(Kind::divergent_sampling)) return std::make_unique<LocalSampling>(*fault, rank);
  return std::make_unique<StepHooks>();
}

}  // namespace llmbench::engine
