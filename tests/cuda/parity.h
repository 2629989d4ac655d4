// The CUDA back end against the CPU's, through the Device interface alone, so that the same tests
// run under the emulation and on a GPU. Inputs are exact in the 16-bit type. The CPU computes in
// f32, so a result may differ from its own by the final rounding and little else.
#pragma once

#include <cmath>
#include <random>

#include <gtest/gtest.h>

#include "engine/runtime/step_plan.h"
#include "tests/cuda/devices.h"
#include "tests/cuda/target.h"

namespace llmbench::test {

class ParityTest : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (!target().why_unavailable.empty()) GTEST_SKIP() << target().why_unavailable;
    cpu_ = open_cpu();
    gpu_ = open_gpu(GetParam());
    ASSERT_EQ(type(), GetParam() == std::string("f16") ? ncclFloat16 : ncclBfloat16);
  }

  engine::Device& cpu() { return *cpu_; }
  engine::Device& gpu() { return *gpu_; }
  ncclDataType_t type() const { return gpu_->activation_type(); }

  // The `large` cases have the shapes of real models, and run only on a GPU.
  template <typename Case>
  static std::vector<Case> cases(std::vector<Case> odd, const std::vector<Case>& large) {
    if (!target().is_emulated) odd.insert(odd.end(), large.begin(), large.end());
    return odd;
  }

  int below(int limit) { return static_cast<int>(random_() % limit); }

  Floats normal(size_t count, float deviation = 1) {
    std::normal_distribution<float> distribution(0, deviation);
    Floats values(count);
    for (float& value : values) value = rounded(distribution(random_), type());
    return values;
  }

  // Exact in bf16 and in f16.
  Floats weights(size_t count) {
    Floats values(count);
    for (float& value : values) value = static_cast<float>(below(511) - 255) / 1024;
    return values;
  }

  // `slack` is for the error of f32 arithmetic itself, which matters where terms cancel.
  void expect_close(const Floats& got, const Floats& wanted, float roundings, float slack) const {
    ASSERT_EQ(got.size(), wanted.size());
    for (size_t i = 0; i < got.size(); ++i) {
      ASSERT_NEAR(got[i], wanted[i],
                  roundings * unit_roundoff(type()) * std::abs(wanted[i]) + slack)
          << "at element " << i << " of " << got.size();
    }
  }

  // `compute(device, uploads)` returns a tensor.
  template <typename Compute>
  void expect_same(float roundings, float slack, Compute compute) {
    const auto result_on = [&](engine::Device& device) {
      Uploads uploads(device);
      return read(device, compute(device, uploads));
    };
    expect_close(result_on(gpu()), result_on(cpu()), roundings, slack);
  }

  static engine::Batch upload(Uploads& uploads, const engine::StepPlan& plan) {
    return engine::StepPlan::view(plan.header, uploads.array(plan.words));
  }

  std::mt19937& random() { return random_; }

 private:
  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed)
  std::unique_ptr<engine::Device> cpu_;
  std::unique_ptr<engine::Device> gpu_;
};

inline const auto both_dtypes = testing::Values("bf16", "f16");

inline std::string dtype_in_name(const testing::TestParamInfo<const char*>& dtype) {
  return dtype.param;
}

}  // namespace llmbench::test
