// Opens the two back ends, and moves numbers to and from either, whatever its activation type.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/device/device.h"

namespace llmbench::test {

using Floats = std::vector<float>;

// It rounds no activation.
std::unique_ptr<engine::Device> open_cpu();
std::unique_ptr<engine::Device> open_gpu(const std::string& dtype, int rank = 0,
                                         bool graphs = true);

// The most that rounding to `type` changes a number, as a share of it.
float unit_roundoff(ncclDataType_t type);
float rounded(float value, ncclDataType_t type);

Floats read(engine::Device& device, engine::Tensor tensor);
// The rows of the logits, without their padding.
std::vector<Floats> read(engine::Device& device, const engine::ShardedLogits& logits);

// Copies of the host's data in a device's memory, which last as long as this does.
class Uploads {
 public:
  explicit Uploads(engine::Device& device) : device_(device) {}

  // Null if there are no values.
  template <typename T>
  T* array(const std::vector<T>& values) {
    return static_cast<T*>(buffers_.emplace_back(copy(std::as_bytes(std::span(values)))).get());
  }
  engine::Tensor tensor(const Floats& values, int cols);
  // Full of NaNs, so that whatever a kernel fails to write shows.
  engine::Tensor blank(int rows, int cols);
  const engine::Norm& norm(const Floats& weight, const Floats& bias, float epsilon);

  // The caller owns these two.
  engine::Buffer buffer(const Floats& values) { return copy(std::as_bytes(std::span(values))); }
  // `values` must be exact in `type`.
  engine::Matrix matrix(const Floats& values, int inputs,
                        engine::Activation activation = engine::Activation::none,
                        engine::WeightType type = engine::WeightType::bf16);

 private:
  engine::Buffer copy(std::span<const std::byte> bytes);

  engine::Device& device_;
  std::vector<engine::Buffer> buffers_;
  std::deque<engine::Norm> norms_;
};

}  // namespace llmbench::test
