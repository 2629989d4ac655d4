#include "engine/device/cpu/cpu_device.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include <fmt/core.h>

#include "engine/device/cpu/cores.h"
#include "engine/device/cpu/kernels.h"
#include "engine/device/cpu/memory.h"
#include "engine/device/cpu/query_tiles.h"
#include "engine/device/cpu/sampler.h"
#include "engine/device/nvtx.h"
#include "engine/hostccl/hostccl.h"

namespace llmbench::engine {
namespace {

float* floats(Tensor tensor, size_t row = 0) {
  return static_cast<float*>(tensor.data) + row * tensor.cols;
}

const float* floats(const Buffer& buffer) {
  return static_cast<const float*>(buffer.get());
}

auto normalizer(Tensor in, const Norm& norm, Tensor out) {
  return [=, weight = floats(norm.weight), bias = floats(norm.bias), epsilon = norm.epsilon](
             int row, int /*thread*/) {
    cpu::normalize(floats(in, row), weight, bias, epsilon, out.cols, floats(out, row));
  };
}

int count_threads(const DeviceOptions& options) {
  // More than this would only wait for memory, and for each other.
  constexpr int most_by_default = 32;
  if (options.threads > 0) return options.threads;
  return std::clamp(cpu::usable_cores() / options.local_ranks, 1, most_by_default);
}

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(const DeviceOptions& options)
      : nccl_(options.library_folder / "libhostccl.so"),
        launch_(LLMBENCH_FIND(nccl_, hostcclStreamLaunch)),
        synchronize_(LLMBENCH_FIND(nccl_, hostcclStreamSynchronize)),
        destroy_(LLMBENCH_FIND(nccl_, hostcclStreamDestroy)),
        rounds_to_bf16_(options.dtype != "f32" && cpu::has_bf16_products()),
        threads_(count_threads(options)),
        scratch_(threads_.size()) {
    nccl_.check(LLMBENCH_FIND(nccl_, hostcclStreamCreate)(&stream_), "hostcclStreamCreate");
  }

  ~CpuDevice() override { destroy_(stream_); }

  std::string description() const override {
    return fmt::format("cpu ({}, {}, {} thread{})", cpu::instruction_set(),
                       rounds_to_bf16_ ? "bf16 where weights are" : "f32", threads_.size(),
                       threads_.size() == 1 ? "" : "s");
  }
  const NcclLibrary& nccl() const override { return nccl_; }
  cudaStream_t stream() const override { return stream_; }
  ncclDataType_t activation_type() const override { return ncclFloat32; }
  size_t activation_bytes() const override { return sizeof(float); }
  size_t weight_bytes(WeightType type) const override { return bytes_of(type); }

  Buffer allocate(size_t bytes) override { return cpu::map_memory(bytes); }

  Matrix load_matrix(const MatrixShape& shape, const RowReader& read_row) override {
    Matrix matrix{shape, weight_memory_.allocate(cpu::PackedWeights(shape).bytes())};
    const cpu::PackedWeights packed(matrix);
    std::vector<float> row(shape.inputs);
    for (int output = 0; output < shape.outputs; ++output) {
      read_row(output, row);
      packed.write_row(output, row);
    }
    return matrix;
  }

  void upload(void* to, const void* from, size_t bytes) override {
    if (bytes > 0) launch("copy", [=] { std::memcpy(to, from, bytes); });
  }
  void download(void* to, const void* from, size_t bytes) override { upload(to, from, bytes); }

  void synchronize() override { nccl_.check(synchronize_(stream_), "hostcclStreamSynchronize"); }

  Graph record(const std::function<void()>& /*work*/) override { return {}; }

  void embed(const Matrix& table, int first_token, const Batch& batch, Tensor out) override {
    launch_by_row("embed", out, [=, table = cpu::PackedWeights(table)](int row, int /*thread*/) {
      const int index = batch.tokens[row] - first_token;
      const std::span embedding(floats(out, row), out.cols);
      if (index >= 0 && index < table.shape.outputs) {
        table.read_row(index, embedding);
      } else {
        std::ranges::fill(embedding, 0.0F);
      }
    });
  }

  void add_and_norm(Tensor residual, Tensor delta, const Norm& norm, Tensor out) override {
    launch_by_row("add_and_norm", out,
                  [=, normalize = normalizer(residual, norm, out)](int row, int thread) {
                    cpu::add(floats(residual, row), floats(delta, row), out.cols);
                    normalize(row, thread);
                  });
  }

  void norm(Tensor in, const Norm& norm, Tensor out) override {
    launch_by_row("norm", out, normalizer(in, norm, out));
  }

  void linear(Tensor in, const Matrix& weights, Tensor out) override {
    launch("linear", [=, this, weights = cpu::PackedWeights(weights)] {
      if (rounds_to_bf16_ && weights.shape.type == WeightType::bf16) {
        cpu::matmul_in_bf16(floats(in), in.rows, weights, floats(out), threads_, rounded_);
      } else {
        cpu::matmul(floats(in), in.rows, weights, floats(out), threads_);
      }
    });
  }

  void linear_and_activate(Tensor in, const Matrix& weights, Tensor /*scratch*/,
                           Tensor out) override {
    linear(in, weights, out);
  }

  void rotate_and_cache(Tensor qkv, const HeadLayout& heads, const float* frequencies,
                        const Batch& batch, void* kv_cache) override {
    launch_by_row("rotate_and_cache", qkv, [=](int row, int /*thread*/) {
      const cpu::Context context{batch.block_tables + batch.table_starts[row],
                                 batch.positions[row]};
      if (frequencies != nullptr) {
        cpu::rotate(floats(qkv, row), heads, frequencies, context.position);
      }
      cpu::cache_token(floats(qkv, row), heads, context, static_cast<float*>(kv_cache));
    });
  }

  void attend(Tensor qkv, const HeadLayout& heads, const float* slopes, const Batch& batch,
              const void* kv_cache, Tensor out) override {
    launch("attend", [=, this] {
      cpu::make_query_tiles(qkv, heads, slopes, batch, out, tiles_);
      const int longest = *std::max_element(batch.positions, batch.positions + qkv.rows) + 1;
      const int64_t cost = int64_t{longest} * heads.head_dim * 2 * cpu::QueryTile::capacity;
      threads_.for_each(static_cast<int>(tiles_.size()), cost, [&](int tile, int thread) {
        cpu::attend(tiles_[tile], heads, static_cast<const float*>(kv_cache),
                    scratch_[thread].floats);
      });
    });
  }

  void select_rows(Tensor in, const int32_t* rows, Tensor out) override {
    launch_by_row("select_rows", out, [=](int row, int /*thread*/) {
      std::copy_n(floats(in, rows[row]), out.cols, floats(out, row));
    });
  }

  void apply_penalties(Tensor shard, int first_token, const Batch& batch) override {
    launch_by_row("apply_penalties", shard, [=, this](int row, int thread) {
      scratch_[thread].sampler.apply_penalties(std::span(floats(shard, row), shard.cols),
                                               first_token, batch.penalties[row], batch.history);
    });
  }

  void sample(ShardedLogits logits, std::span<const SamplingJob> jobs, int32_t* tokens) override {
    const Tensor shards{logits.data, logits.rows, logits.shard_width};
    launch_by_row("sample", shards, [=, this](int row, int thread) {
      auto& [whole, sampler] = scratch_[thread];
      if (std::ssize(whole) < logits.vocab_size) whole.resize(logits.vocab_size);
      for (int first = 0, shard = 0; first < logits.vocab_size; first += shards.cols, ++shard) {
        std::copy_n(floats(shards, shard * logits.rows + row),
                    std::min(shards.cols, logits.vocab_size - first), &whole[first]);
      }
      tokens[row] = sampler.sample(std::span(whole).first(logits.vocab_size), jobs[row]);
    });
  }

  void prolong(std::string_view kernel, std::chrono::nanoseconds extra) override {
    prolonged_kernel_ = kernel;
    extra_time_ = extra;
  }

 private:
  struct alignas(64) ThreadScratch {
    std::vector<float> floats;
    cpu::Sampler sampler;
  };

  template <typename Kernel>
  void launch_by_row(const char* name, Tensor shape, Kernel of_row) {
    constexpr int64_t cost_of_an_element = 8;
    launch(name,
           [=, this] { threads_.for_each(shape.rows, cost_of_an_element * shape.cols, of_row); });
  }

  template <typename Kernel>
  void launch(const char* name, Kernel kernel) {
    struct Task {
      const char* name;
      Kernel kernel;
      std::chrono::nanoseconds extra_time{};
    };
    const auto run = [](void* argument) {
      const std::unique_ptr<Task> task(static_cast<Task*>(argument));
      const NvtxRange range(task->name);
      task->kernel();
      if (task->extra_time.count() == 0) return;
      const auto start = std::chrono::steady_clock::now();
      while (std::chrono::steady_clock::now() - start < task->extra_time) continue;
    };
    auto* task = new Task{name, kernel};
    if (extra_time_.count() > 0 && name == prolonged_kernel_)
      std::swap(task->extra_time, extra_time_);
    nccl_.check(launch_(stream_, run, task), "hostcclStreamLaunch");
  }

  NcclLibrary nccl_;
  decltype(&hostcclStreamLaunch) launch_;
  decltype(&hostcclStreamSynchronize) synchronize_;
  decltype(&hostcclStreamDestroy) destroy_;
  cudaStream_t stream_ = nullptr;
  cpu::WeightArena weight_memory_;
  std::string prolonged_kernel_;
  std::chrono::nanoseconds extra_time_{};

  // Used only on the stream.
  bool rounds_to_bf16_;
  cpu::ThreadPool threads_;
  std::vector<ThreadScratch> scratch_;
  std::vector<uint16_t> rounded_;
  std::vector<cpu::QueryTile> tiles_;
};

}  // namespace

std::unique_ptr<Device> open_cpu_device(const DeviceOptions& options) {
  return std::make_unique<CpuDevice>(options);
}

}  // namespace llmbench::engine
