#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// What bounds the time, memory and stack that a template takes. Each throws Refusal.
namespace llmbench::engine::jinja {

constexpr size_t max_source_bytes = size_t{1} << 20;
constexpr size_t max_text_bytes = size_t{32} << 20;
constexpr size_t max_steps = 10'000'000;
constexpr size_t bytes_per_step = 32;
constexpr int max_depth = 256;

// Counts the steps that this thread spends while it lives. Values charge for themselves as they
// are made and read, so no filter can forget to.
class StepBudget {
 public:
  StepBudget();
  ~StepBudget();
  StepBudget(const StepBudget&) = delete;
  StepBudget& operator=(const StepBudget&) = delete;

  static void spend(size_t steps);

 private:
  size_t left_ = max_steps;
};

void check_depth(int depth);

// One level of recursion.
class Descent {
 public:
  explicit Descent(int& depth) : depth_(depth) { check_depth(++depth_); }
  ~Descent() { --depth_; }
  Descent(const Descent&) = delete;
  Descent& operator=(const Descent&) = delete;

 private:
  int& depth_;
};

void append(std::string& text, std::string_view more);

}  // namespace llmbench::engine::jinja
