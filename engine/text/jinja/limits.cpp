#include "engine/text/jinja/limits.h"

#include "engine/text/jinja/errors.h"

namespace llmbench::engine::jinja {
namespace {

thread_local StepBudget* current_budget = nullptr;

}  // namespace

StepBudget::StepBudget() {
  current_budget = this;
}

StepBudget::~StepBudget() {
  current_budget = nullptr;
}

void StepBudget::spend(size_t steps) {
  if (current_budget == nullptr) return;
  if (steps > current_budget->left_) {
    throw Refusal("rendering takes more than " + std::to_string(max_steps) + " steps");
  }
  current_budget->left_ -= steps;
}

void check_depth(int depth) {
  if (depth > max_depth) throw Refusal("nesting is deeper than " + std::to_string(max_depth));
}

void append(std::string& text, std::string_view more) {
  if (text.size() + more.size() > max_text_bytes) {
    throw Refusal("a text is longer than " + std::to_string(max_text_bytes >> 20) + " MiB");
  }
  StepBudget::spend(1 + more.size() / bytes_per_step);
  text += more;
}

}  // namespace llmbench::engine::jinja
