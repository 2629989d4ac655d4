#include "harness/load/load_inputs.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include <fmt/core.h>

#include "harness/load/search.h"
#include "reports/model/wording.h"

namespace llmbench::harness {
namespace {

// Far more than a timed stage sends. Its lowest digits, which the shortest prompts spell, fall well
// apart from one stage to the next.
constexpr uint64_t serials_of_a_timed_stage = 2'654'435'769;

std::vector<uint32_t> shuffled(size_t count, uint64_t seed) {
  std::vector<uint32_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  Random random{seed};
  for (; count > 1; --count) std::swap(order[count - 1], order[random.below(count)]);
  return order;
}

int most_trials(const Stage& stage) {
  return stage.search ? LoadSearch(stage).most_trials() : 1;
}

// A warm-up borrows only the rows' lengths, and a replay does not follow the shuffled order.
bool uses_up_rows(const Stage& stage) {
  return stage.workload.dataset && !stage.warmup && !std::holds_alternative<Replay>(stage.load);
}

std::optional<uint64_t> most_chats(const Stage& stage) {
  const auto* burst = std::get_if<Burst>(&stage.load);
  if (burst != nullptr && !burst->every) return burst->size;
  return stage.requests;
}

// Whether a reply's length is left to the dataset, with the default to fall back on.
bool takes_reply_lengths(const Workload& workload) {
  const auto gives_none = [](const auto& part) { return !part.output_tokens; };
  return !workload.output_tokens_given &&
         (workload.mix.empty() || std::ranges::any_of(workload.mix, gives_none));
}

// A column under a name that is not known is ignored, which would otherwise go unnoticed.
void note_missing_reply_lengths(Dataset& data, int default_tokens) {
  uint64_t missing = 0;
  for (const Conversation& conversation : data.conversations) {
    missing += std::ranges::count_if(conversation.turns, [](const Turn& turn) {
      return turn.output_tokens == 0 && turn.recorded_reply.empty();
    });
  }
  if (missing == 0) return;
  data.notes.push_back(fmt::format(
      "The dataset has no reply length for {}, so {} tokens are asked for. Name its column "
      "`output_tokens`, or set that key in the scenario.",
      reports::counted(missing, "turn"), default_tokens));
}

}  // namespace

LoadInputs::LoadInputs(const Scenario& scenario)
    : scenario_(scenario), writer_(scenario.workload.tokenizer) {
  for (const Stage& stage : scenario.stages)
    stages_.push_back({StageParameters(stage, sets_), load_dataset(stage)});
  allot();
}

const ShuffledDataset* LoadInputs::load_dataset(const Stage& stage) {
  if (!stage.workload.dataset) return nullptr;
  const std::string& file = *stage.workload.dataset;
  const auto [entry, is_new] = datasets_.try_emplace(file);
  auto& [data, order] = entry->second;
  if (is_new) {
    data = read_dataset(file);
    order = shuffled(data.conversations.size(), stage.workload.seed);
  }
  if (std::holds_alternative<Replay>(stage.load) && !data.is_timed()) {
    throw std::runtime_error(fmt::format(
        "{}: it has no timestamps to replay; name it as the dataset, and give a rate", file));
  }
  if (takes_reply_lengths(stage.workload) && checked_for_reply_lengths_.insert(file).second)
    note_missing_reply_lengths(data, stage.workload.output_tokens.max);
  return &entry->second;
}

void LoadInputs::allot() {
  std::map<const ShuffledDataset*, uint64_t> sharers;
  for (size_t index = 0; index < stages_.size(); ++index) {
    const Stage& stage = scenario_.stages[index];
    if (uses_up_rows(stage)) sharers[stages_[index].dataset] += most_trials(stage);
  }
  uint64_t next_serial = 0;
  std::map<const ShuffledDataset*, uint64_t> next_row;
  for (size_t index = 0; index < stages_.size(); ++index) {
    const Stage& stage = scenario_.stages[index];
    StageInputs& inputs = stages_[index];
    const bool one_turn = !stage.workload.turns && !stage.workload.dataset;
    const std::optional<uint64_t> requests =
        one_turn ? most_chats(stage) : std::optional<uint64_t>(stage.requests);
    inputs.serials = {next_serial, requests.value_or(serials_of_a_timed_stage)};
    next_serial = inputs.serials.start_of(most_trials(stage));
    if (!uses_up_rows(stage)) continue;
    const uint64_t share = inputs.dataset->order.size() / sharers[inputs.dataset];
    inputs.rows = {next_row[inputs.dataset],
                   most_chats(stage).value_or(std::max<uint64_t>(share, 1))};
    next_row[inputs.dataset] = inputs.rows.start_of(most_trials(stage));
  }
}

}  // namespace llmbench::harness
