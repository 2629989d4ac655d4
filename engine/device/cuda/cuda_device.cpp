#include "engine/device/cuda/cuda_device.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <random>
#include <stdexcept>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "engine/device/cuda/blas.h"
#include "engine/device/cuda/check.h"
#include "engine/device/cuda/kernels.h"
#include "engine/device/cuda/stream.h"
#include "engine/device/out_of_memory.h"

namespace llmbench::engine::cuda {
namespace {

constexpr const char* nccl_file = "libnccl.so.2";
constexpr int oldest_major = 8;
constexpr size_t element_bytes = 2;
constexpr int attention_parts_per_processor = 4;
// Small beside the staging memory, so that the GPU takes one piece while the host reads the next.
constexpr int weights_per_piece = 1 << 18;

int visible_gpus() {
  int count = 0;
  check(cudaGetDeviceCount(&count), "cudaGetDeviceCount");
  if (count == 0) throw std::runtime_error("no GPU is visible");
  return count;
}

cudaDeviceProp properties_of(int gpu) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, gpu), "cudaGetDeviceProperties");
  if (properties.major < oldest_major) {
    throw std::runtime_error(
        fmt::format("GPU {} ({}) has compute capability {}.{}, and the kernels need {}.0", gpu,
                    properties.name, properties.major, properties.minor, oldest_major));
  }
  return properties;
}

int count_gpus(int wanted) {
  const int count = visible_gpus();
  for (int gpu = 0; gpu < std::min(wanted, count); ++gpu) properties_of(gpu);
  const NcclLibrary loads(nccl_file);
  return count;
}

// NCCL refuses two ranks of one host on one GPU, so each process poses as a host of its own. They
// then talk through sockets.
void pose_as_own_host() {
  setenv("NCCL_HOSTID", fmt::format("llmbench-{:x}-{}", std::random_device()(), getpid()).c_str(),
         1);
  for (const char* feature : {"NCCL_NVLS_ENABLE", "NCCL_MNNVL_ENABLE"}) setenv(feature, "0", 0);
  setenv("NCCL_IB_DISABLE", "1", 0);
}

// Makes it the calling thread's.
int select_gpu(const DeviceOptions& options, int local_rank) {
  // Or NCCL 2.29 and later would hide broadcasts from a profiler. The engine has none to merge.
  setenv("NCCL_ALLGATHERV_ENABLE", "0", 0);
  if (options.share_gpu) pose_as_own_host();  // before the driver starts threads
  const int count = visible_gpus();
  if (local_rank >= count && !options.share_gpu) {
    throw std::runtime_error(
        fmt::format("there is no GPU {}, since only {} can be seen", local_rank, count));
  }
  check(cudaSetDevice(local_rank % count), "cudaSetDevice");
  return local_rank % count;
}

Element element_named(const std::string& dtype) {
  if (dtype == "bf16" || dtype == "auto") return Element::bf16;
  if (dtype == "f16") return Element::f16;
  if (dtype == "f32") {
    throw std::runtime_error(
        "a GPU cannot run in dtype f32; use dtype auto, bf16 or f16, or device cpu");
  }
  throw std::runtime_error(fmt::format("unknown dtype '{}'; use auto, bf16 or f16", dtype));
}

class CudaDevice final : public Device {
 public:
  CudaDevice(const DeviceOptions& options, int local_rank)
      : options_(options),
        gpu_(select_gpu(options, local_rank)),
        properties_(properties_of(gpu_)),
        queue_{stream_.get(), element_named(options.dtype)} {}

  ~CudaDevice() override { end_delay(); }

  std::string description() const override {
    return fmt::format("cuda ({}{}, {}{})", options_.share_gpu ? "shared " : "", properties_.name,
                       element_name(), options_.graphs ? "" : ", no graphs");
  }
  const NcclLibrary& nccl() const override { return nccl_; }
  cudaStream_t stream() const override { return stream_.get(); }
  ncclDataType_t activation_type() const override { return is_f16() ? ncclFloat16 : ncclBfloat16; }
  size_t activation_bytes() const override { return element_bytes; }
  size_t weight_bytes(WeightType /*type*/) const override { return element_bytes; }
  void require_support(const HeadLayout& heads) const override {
    if (heads.head_dim > max_head_dim) {
      throw std::runtime_error(
          fmt::format("head_dim is {}, and the limit on a GPU is {}; use device cpu",
                      heads.head_dim, max_head_dim));
    }
  }

  Buffer allocate(size_t bytes) override {
    void* memory = nullptr;
    const cudaError_t result = cudaMalloc(&memory, std::max<size_t>(bytes, 1));
    if (result == cudaErrorMemoryAllocation) throw_out_of_memory(bytes);
    check(result, "cudaMalloc");
    Buffer buffer(memory, [this](void* unwanted) {
      end_delay();  // since freeing waits for the GPU
      warn_if_failed(cudaFree(unwanted), "cudaFree");
    });
    check(cudaMemsetAsync(memory, 0, bytes, stream()), "cudaMemsetAsync");
    return buffer;
  }

  Matrix load_matrix(const MatrixShape& shape, const RowReader& read_row) override {
    const size_t inputs = shape.inputs;
    Matrix matrix{shape, allocate(shape.outputs * inputs * element_bytes)};
    auto* elements = static_cast<uint16_t*>(matrix.data.get());
    auto* too_large = static_cast<float*>(too_large_.get());
    *too_large = 0;
    const int rows_per_piece = std::max(weights_per_piece / std::max(shape.inputs, 1), 1);
    for (int first = 0; first < shape.outputs; first += rows_per_piece) {
      const int rows = std::min(rows_per_piece, shape.outputs - first);
      auto* staged = reinterpret_cast<float*>(stream_.stage(rows * inputs * sizeof(float)));
      for (int row = 0; row < rows; ++row) read_row(first + row, {staged + row * inputs, inputs});
      launch("narrow_weights", launch_narrow, staged, rows * shape.inputs,
             elements + first * inputs, too_large);
    }
    synchronize();
    if (*too_large != 0) {
      throw std::overflow_error(fmt::format("a weight of {} is too large for dtype {}; use {}",
                                            *too_large, element_name(),
                                            is_f16() ? "dtype bf16" : "device cpu"));
    }
    return matrix;
  }

  void upload(void* to, const void* from, size_t bytes) override {
    stream_.upload(to, from, bytes);
  }
  void download(void* to, const void* from, size_t bytes) override {
    stream_.download(to, from, bytes);
  }
  void synchronize() override { stream_.synchronize(); }

  bool has_graphs() const override { return options_.graphs; }
  Graph record(const std::function<void()>& work) override {
    if (!options_.graphs) return {};
    std::vector<std::string_view> kernels;
    recorded_kernels_ = &kernels;
    const std::shared_ptr<void> stop(nullptr, [this](void*) { recorded_kernels_ = nullptr; });
    Graph graph = stream_.record(work);
    return [this, graph = std::move(graph), kernels = std::move(kernels)] {
      if (prolonged_) std::ranges::for_each(kernels, [this](auto kernel) { begin(kernel); });
      graph();
    };
  }

  void embed(const Matrix& table, int first_token, const Batch& batch, Tensor out) override {
    launch("embed", launch_embed, table, first_token, batch, out);
  }

  void add_and_norm(Tensor residual, Tensor delta, const Norm& norm, Tensor out) override {
    launch("add_and_norm", launch_add_and_norm, residual, delta.data, norm, out);
  }

  void norm(Tensor in, const Norm& norm, Tensor out) override {
    launch("norm", launch_add_and_norm, in, nullptr, norm, out);
  }

  // cuBLAS adds its sums to the bias before it rounds them.
  void linear(Tensor in, const Matrix& weights, Tensor out) override {
    begin("linear");
    if (!weights.bias) return blas_.multiply(in, weights, out);
    check(launch_repeat_bias(queue_, weights, out), "repeat_bias");
    blas_.multiply_and_add(in, weights, out);
  }

  void linear_and_activate(Tensor in, const Matrix& weights, Tensor scratch, Tensor out) override {
    if (weights.activation == Activation::none) return linear(in, weights, out);
    begin("linear_and_activate");
    const Tensor products{scratch.data, in.rows, weights.outputs};
    blas_.multiply(in, weights, products);
    check(launch_activate(queue_, products, weights, out), "activate");
  }

  void rotate_and_cache(Tensor qkv, const HeadLayout& heads, const float* frequencies,
                        const Batch& batch, void* kv_cache) override {
    launch("rotate_and_cache", launch_rotate_and_cache, Attention{qkv.data, kv_cache, heads, batch},
           frequencies);
  }

  void attend(Tensor qkv, const HeadLayout& heads, const float* slopes, const Batch& batch,
              const void* kv_cache, Tensor out) override {
    require_support(heads);
    const Attention layer{qkv.data, const_cast<void*>(kv_cache), heads, batch, slopes};
    launch("attend", launch_attend_decode, layer, static_cast<float*>(attention_parts_.get()),
           max_attention_parts_, out);
    if (!batch.only_decodes()) launch("attend", launch_attend_prefill, layer, out);
  }

  void select_rows(Tensor in, const int32_t* rows, Tensor out) override {
    launch("select_rows", launch_select_rows, in, rows, out);
  }

  void apply_penalties(Tensor shard, int first_token, const Batch& batch) override {
    const Delay delay = take_delay("apply_penalties");
    launch("apply_penalties", launch_apply_penalties, shard, first_token, batch, delay);
  }

  // The kernel reads its jobs from pinned memory and writes its tokens there, which saves two
  // copies.
  void sample(ShardedLogits logits, std::span<const SamplingJob> jobs, int32_t* tokens) override {
    if (jobs.empty()) return;
    const size_t token_bytes = jobs.size() * sizeof(int32_t);
    std::byte* staged_jobs = stream_.stage(jobs.size_bytes() + token_bytes);
    std::byte* staged_tokens = staged_jobs + jobs.size_bytes();
    std::memcpy(staged_jobs, jobs.data(), jobs.size_bytes());
    launch("sample", launch_sample, logits, reinterpret_cast<const SamplingJob*>(staged_jobs),
           reinterpret_cast<int32_t*>(staged_tokens));
    stream_.deliver(tokens, staged_tokens, token_bytes);
  }

  void prolong(std::string_view kernel, std::chrono::nanoseconds extra) override {
    *delay_cancelled() = 0;
    prolonged_ = {std::string(kernel), extra};
  }

 private:
  bool is_f16() const { return queue_.element == Element::f16; }
  const char* element_name() const { return is_f16() ? "f16" : "bf16"; }

  template <typename Launcher, typename... Arguments>
  void launch(std::string_view kernel, Launcher launcher, const Arguments&... arguments) {
    begin(kernel);
    check(launcher(queue_, arguments...), kernel);
  }

  // A kernel that cannot spin by itself, such as cuBLAS's or one in a graph, has another before it.
  void begin(std::string_view kernel) {
    if (recorded_kernels_ != nullptr) return recorded_kernels_->push_back(kernel);
    const Delay delay = take_delay(kernel);
    if (delay.nanoseconds > 0) check(launch_spin(queue_, delay), "spin");
  }

  Delay take_delay(std::string_view kernel) {
    if (!prolonged_ || prolonged_->first != kernel) return {};
    return {std::exchange(prolonged_, std::nullopt)->second.count(), delay_cancelled()};
  }

  volatile int* delay_cancelled() const { return static_cast<volatile int*>(delay_flag_.get()); }
  void end_delay() const { *delay_cancelled() = 1; }

  [[noreturn]] void throw_out_of_memory(size_t bytes) const {
    static_cast<void>(cudaGetLastError());  // or the next library to ask would take it for its own
    size_t free = 0;
    size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
    throw OutOfDeviceMemory(
        fmt::format("GPU {} is out of memory: {} more was asked for, and {} of {} is free", gpu_,
                    describe_bytes(bytes), describe_bytes(free), describe_bytes(total)));
  }

  DeviceOptions options_;
  int gpu_;
  cudaDeviceProp properties_;
  NcclLibrary nccl_{nccl_file};
  Buffer too_large_ = allocate_pinned(sizeof(float));
  Buffer delay_flag_ = allocate_pinned(sizeof(int));
  std::optional<std::pair<std::string, std::chrono::nanoseconds>> prolonged_;
  std::vector<std::string_view>* recorded_kernels_ = nullptr;  // while a graph is being recorded
  Stream stream_;
  Queue queue_;
  Blas blas_{queue_, allocate(Blas::workspace_bytes)};
  int max_attention_parts_ = attention_parts_per_processor * properties_.multiProcessorCount;
  Buffer attention_parts_ =
      allocate(sizeof(float) * floats_per_attention_part * max_attention_parts_);
};

std::unique_ptr<Device> open_gpu(const DeviceOptions& options, int local_rank) {
  return std::make_unique<CudaDevice>(options, local_rank);
}

}  // namespace
}  // namespace llmbench::engine::cuda

const llmbench::engine::CudaBackEnd llmbench::engine::llmbench_cuda_back_end{cuda::count_gpus,
                                                                             cuda::open_gpu};
