// What the forward pass needs of a device. Everything but allocation and loading is enqueued on the
// device's one stream and returns at once, in order with the collectives on that stream.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "engine/device/nccl_library.h"
#include "engine/device/sampling.h"
#include "engine/device/weight_type.h"

namespace llmbench::engine {

constexpr int kv_block_tokens = 16;

// Device memory, zeroed.
using Buffer = std::unique_ptr<void, std::function<void(void*)>>;

// A view of activations, [rows, cols] and contiguous, of the device's activation type.
struct Tensor {
  void* data;
  int rows;
  int cols;

  size_t size() const { return static_cast<size_t>(rows) * cols; }
};

// What follows a linear layer. It is known at loading, so that a device can fuse the two.
enum class Activation {
  none,
  gelu,    // by the tanh formula
  swiglu,  // the outputs are gates and then as many values: silu(gate) * value
};

struct MatrixShape {
  int outputs = 0;
  int inputs = 0;
  WeightType type = WeightType::bf16;  // one that holds every weight exactly
  Activation activation = Activation::none;

  constexpr int results() const { return activation == Activation::swiglu ? outputs / 2 : outputs; }
};

// A linear layer, with its weights [outputs, inputs] in the type and layout that the device likes.
struct Matrix : MatrixShape {
  Buffer data;
  Buffer bias;  // a float for each output, or null
};

// A LayerNorm if it has a bias, and otherwise an RMSNorm. Both buffers hold floats.
struct Norm {
  Buffer weight;
  Buffer bias;
  float epsilon = 0;
};

// A rank's share of the attention heads. Its query heads need not start or end with a KV group.
struct HeadLayout {
  int head_dim;
  int first_query_head;
  int query_heads;
  int first_kv_head;
  int kv_heads;
  int queries_per_kv_head;

  constexpr int kv_head_of(int query_head) const {
    return (first_query_head + query_head) / queries_per_kv_head - first_kv_head;
  }
  constexpr int qkv_width() const { return (query_heads + 2 * kv_heads) * head_dim; }
};

// The tokens of one step, in device memory. The first three have an entry per token. A sequence's
// tokens are adjacent, at consecutive positions.
struct Batch {
  const int32_t* tokens;
  const int32_t* positions;
  const int32_t* table_starts;  // where the token's sequence begins in `block_tables`
  const int32_t* block_tables;  // each sequence's KV blocks, in order
  const int32_t* logit_rows;    // the tokens whose successor is to be sampled
  const Penalty* penalties;     // one for each of those, or null if no request has a penalty
  const int32_t* history;       // the tokens so far of the requests that have one
  int token_count;
  int logit_count;

  // Whether each token is the only one of its sequence.
  bool only_decodes() const { return token_count == logit_count; }
};

// Logits as an all-gather leaves them: [shards, rows, shard_width], padded past `vocab_size`.
struct ShardedLogits {
  void* data;
  int rows;
  int shard_width;
  int vocab_size;
};

class Device {
 public:
  virtual ~Device() = default;

  // For people, as in "cpu (AVX2)".
  virtual std::string description() const = 0;
  virtual const NcclLibrary& nccl() const = 0;
  virtual cudaStream_t stream() const = 0;
  // Also the type of the KV cache.
  virtual ncclDataType_t activation_type() const = 0;
  virtual size_t activation_bytes() const = 0;
  // What a weight of this type takes once it is loaded.
  virtual size_t weight_bytes(WeightType type) const = 0;
  // Throws the cause if its attention cannot take such heads.
  virtual void require_support(const HeadLayout& /*heads*/) const {}

  // Throws OutOfDeviceMemory. Buffers and graphs must not outlive the device.
  virtual Buffer allocate(size_t bytes) = 0;
  using RowReader = std::function<void(int output, std::span<float> weights)>;
  // Reads each row once, in order. The caller adds the bias. Throws std::overflow_error for a
  // weight that the device's type cannot hold.
  virtual Matrix load_matrix(const MatrixShape& shape, const RowReader& read_row) = 0;

  // The host's side of a copy is in use until synchronize().
  virtual void upload(void* to, const void* from, size_t bytes) = 0;
  virtual void download(void* to, const void* from, size_t bytes) = 0;
  virtual void synchronize() = 0;

  // Work that was recorded once, to be enqueued any number of times at the cost of one launch.
  using Graph = std::function<void()>;
  virtual bool has_graphs() const { return false; }
  // Records, and does not run, the kernels and collectives that `work` enqueues. Every rank of a
  // group must record the same work. Empty, with `work` not called, if the device has no graphs.
  virtual Graph record(const std::function<void()>& work) = 0;

  // Row `token - first_token` of `table`, or zeros for a token that another rank holds.
  virtual void embed(const Matrix& table, int first_token, const Batch& batch, Tensor out) = 0;
  // residual += delta; out = norm(residual). `out` may be `delta`.
  virtual void add_and_norm(Tensor residual, Tensor delta, const Norm& norm, Tensor out) = 0;
  // `out` may be `in`.
  virtual void norm(Tensor in, const Norm& norm, Tensor out) = 0;
  // out = in * transpose(weights) + bias, for a matrix with no activation.
  virtual void linear(Tensor in, const Matrix& weights, Tensor out) = 0;
  // The same and then the activation. `scratch` has room for the outputs before it.
  virtual void linear_and_activate(Tensor in, const Matrix& weights, Tensor scratch,
                                   Tensor out) = 0;
  // Rotates the queries and keys of `qkv` in place, and writes the keys and values to the cache.
  // `frequencies` has head_dim / 2 entries, or is null for no rotation.
  virtual void rotate_and_cache(Tensor qkv, const HeadLayout& heads, const float* frequencies,
                                const Batch& batch, void* kv_cache) = 0;
  // `slopes` is null, or has ALiBi's for each of this rank's query heads: a scaled score gains
  // slope * (the key's position - the query's).
  virtual void attend(Tensor qkv, const HeadLayout& heads, const float* slopes, const Batch& batch,
                      const void* kv_cache, Tensor out) = 0;
  virtual void select_rows(Tensor in, const int32_t* rows, Tensor out) = 0;
  // `shard` holds the logits of the tokens from `first_token` on.
  virtual void apply_penalties(Tensor shard, int first_token, const Batch& batch) = 0;
  // One job per row. The jobs and `tokens` are on the host, and in use until synchronize().
  virtual void sample(ShardedLogits logits, std::span<const SamplingJob> jobs, int32_t* tokens) = 0;

  // For planted faults. The next launch of the kernel, named as its method is, spins for `extra`.
  // On a GPU, freeing a buffer or the device ends that, and so does the end of the process.
  static constexpr std::chrono::nanoseconds for_ever = std::chrono::nanoseconds::max();
  virtual void prolong(std::string_view kernel, std::chrono::nanoseconds extra) = 0;
};

struct DeviceOptions {
  std::string kind = "auto";  // auto, cpu or cuda
  // auto, bf16, f16 or f32. A GPU holds everything in bf16 or f16. The CPU keeps the checkpoint's
  // weights, and with f32 never rounds an activation.
  std::string dtype = "auto";
  int threads = 0;  // of a CPU rank; zero shares the cores out among `local_ranks`
  int local_ranks = 1;
  // These two apply to GPUs alone.
  bool graphs = true;
  bool share_gpu = false;  // ranks may outnumber the GPUs

  std::filesystem::path library_folder;  // holds hostccl and the CUDA back end
};

using Variables = std::map<std::string, std::string>;

// What `options.kind` comes to for `local_ranks` ranks on this machine: cpu or cuda. Throws the
// cause if it cannot be had, for there is no silent fallback. CUDA does not survive a fork, so this
// asks in a child process, and should be called before any thread has started. `variables` are
// those that the ranks will have beyond this process's own.
std::string choose_device(const DeviceOptions& options, int local_ranks,
                          const Variables& variables = {});

// `options.kind` is cpu or cuda. `local_rank`, the rank's place on this machine, picks its GPU.
// Only the thread that opens a device may use it.
std::unique_ptr<Device> open_device(const DeviceOptions& options, int local_rank);

}  // namespace llmbench::engine
