#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "harness/load/data/dataset.h"
#include "harness/load/data/prompt_writer.h"
#include "harness/load/parameters.h"
#include "harness/scenario/scenario.h"

namespace llmbench::harness {

struct ShuffledDataset {
  Dataset data;
  std::vector<uint32_t> order;  // of its conversations, by the seed
};

// Where a stage takes up a sequence that the whole run shares. This is settled beforehand, so that
// what one stage sends does not depend on how far the one before it got.
struct Allotment {
  uint64_t start = 0;
  uint64_t per_trial = 0;

  uint64_t start_of(int trial) const { return start + trial * per_trial; }
};

struct StageInputs {
  StageParameters parameters;
  const ShuffledDataset* dataset = nullptr;
  Allotment serials;  // which make prompts unique
  Allotment rows;     // of the dataset's order
};

// All that a scenario's load is made from, read and checked before any server starts.
class LoadInputs {
 public:
  // Throws std::runtime_error for a tokenizer or a data file that will not do.
  explicit LoadInputs(const Scenario& scenario);
  LoadInputs(const LoadInputs&) = delete;
  LoadInputs& operator=(const LoadInputs&) = delete;

  const Scenario& scenario() const { return scenario_; }
  const PromptWriter& writer() const { return writer_; }
  const StageInputs& stage(int index) const { return stages_.at(index); }
  const std::map<std::string, ShuffledDataset>& datasets() const { return datasets_; }
  std::vector<reports::Parameters> parameter_sets() const { return sets_.list(); }

 private:
  const ShuffledDataset* load_dataset(const Stage& stage);
  void allot();

  const Scenario& scenario_;
  PromptWriter writer_;
  std::map<std::string, ShuffledDataset> datasets_;  // by file
  std::set<std::string> checked_for_reply_lengths_;
  ParameterSets sets_;
  std::vector<StageInputs> stages_;
};

}  // namespace llmbench::harness
