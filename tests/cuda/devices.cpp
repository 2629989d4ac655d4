#include "tests/cuda/devices.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "tests/cuda/target.h"

namespace llmbench::test {

using namespace engine;

namespace {

uint16_t encode(float value, ncclDataType_t type) {
  if (type == ncclFloat16) return std::bit_cast<uint16_t>(static_cast<_Float16>(value));
  return to_bf16(value);
}

float decode(uint16_t bits, ncclDataType_t type) {
  return type == ncclFloat16 ? from_f16(bits) : from_bf16(bits);
}

template <typename T>
std::vector<T> download(Device& device, Tensor tensor) {
  std::vector<T> values(tensor.size());
  device.download(values.data(), tensor.data, values.size() * sizeof(T));
  device.synchronize();
  return values;
}

}  // namespace

std::unique_ptr<Device> open_cpu() {
  return open_device(
      {.kind = "cpu", .dtype = "f32", .threads = 1, .library_folder = target().cpu_folder}, 0);
}

std::unique_ptr<Device> open_gpu(const std::string& dtype, int rank, bool graphs) {
  return open_device(
      {.kind = "cuda", .dtype = dtype, .graphs = graphs, .library_folder = target().cuda_folder},
      rank);
}

float unit_roundoff(ncclDataType_t type) {
  return type == ncclFloat16 ? 0x1p-11F : 0x1p-8F;
}

float rounded(float value, ncclDataType_t type) {
  return decode(encode(value, type), type);
}

Floats read(Device& device, Tensor tensor) {
  const ncclDataType_t type = device.activation_type();
  if (type == ncclFloat32) return download<float>(device, tensor);
  Floats values;
  for (const uint16_t bits : download<uint16_t>(device, tensor))
    values.push_back(decode(bits, type));
  return values;
}

std::vector<Floats> read(Device& device, const ShardedLogits& logits) {
  const int width = logits.shard_width;
  const int shards = (logits.vocab_size + width - 1) / width;
  const Floats all = read(device, Tensor{logits.data, shards * logits.rows, width});
  std::vector<Floats> rows(logits.rows);
  for (int row = 0; row < logits.rows; ++row) {
    for (int token = 0; token < logits.vocab_size; ++token) {
      rows[row].push_back(all[(token / width * logits.rows + row) * width + token % width]);
    }
  }
  return rows;
}

Tensor Uploads::tensor(const Floats& values, int cols) {
  const int rows = static_cast<int>(values.size() / cols);
  const ncclDataType_t type = device_.activation_type();
  if (type == ncclFloat32) return {array(values), rows, cols};
  std::vector<uint16_t> narrow(values.size());
  std::ranges::transform(values, narrow.begin(), [&](float value) { return encode(value, type); });
  return {array(narrow), rows, cols};
}

Tensor Uploads::blank(int rows, int cols) {
  return {array(std::vector<uint8_t>(device_.activation_bytes() * rows * cols, 0xff)), rows, cols};
}

const Norm& Uploads::norm(const Floats& weight, const Floats& bias, float epsilon) {
  return norms_.emplace_back(Norm{buffer(weight), buffer(bias), epsilon});
}

Matrix Uploads::matrix(const Floats& values, int inputs, Activation activation, WeightType type) {
  const int outputs = static_cast<int>(values.size() / inputs);
  return device_.load_matrix({outputs, inputs, type, activation},
                             [&](int output, std::span<float> row) {
                               std::copy_n(&values[output * row.size()], row.size(), row.begin());
                             });
}

Buffer Uploads::copy(std::span<const std::byte> bytes) {
  if (bytes.empty()) return nullptr;
  Buffer memory = device_.allocate(bytes.size());
  device_.upload(memory.get(), bytes.data(), bytes.size());
  device_.synchronize();
  return memory;
}

}  // namespace llmbench::test
