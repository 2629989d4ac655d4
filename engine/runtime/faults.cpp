#include "engine/runtime/faults.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <stdexcept>
#include <string>
#include <utility>

#include <fmt/format.h>

namespace llmbench::engine {
namespace {

// In the order of Fault::Kind.
constexpr std::array<std::string_view, 6> kind_names{
    "skip_call", "wrong_op", "wrong_size", "wrong_dtype", "wrong_root", "wrong_reduce_op"};

// Removes and returns the text up to `separator`, without surrounding spaces.
std::string_view take_until(std::string_view& text, char separator) {
  const size_t end = std::min(text.find(separator), text.size());
  std::string_view head = text.substr(0, end);
  text.remove_prefix(std::min(end + 1, text.size()));
  while (head.starts_with(' ')) head.remove_prefix(1);
  while (head.ends_with(' ')) head.remove_suffix(1);
  return head;
}

}  // namespace

Fault Fault::parse(std::string_view spec, int ranks) {
  const auto refuse = [spec](const std::string& cause) {
    return std::runtime_error(fmt::format("fault '{}': {}", spec, cause));
  };
  std::string_view rest = spec;
  const auto* name = std::ranges::find(kind_names, take_until(rest, ':'));
  if (name == kind_names.end()) {
    throw refuse(fmt::format("the kind must be one of {}", fmt::join(kind_names, ", ")));
  }
  if (ranks < 2) throw refuse("ranks can disagree only if there are two or more; raise tp");

  Fault fault{static_cast<Kind>(name - kind_names.begin())};
  while (!rest.empty()) {
    std::string_view setting = take_until(rest, ',');
    const std::string_view key = take_until(setting, '=');
    const auto number = [&](int64_t least, int64_t most) {
      const std::string_view text = take_until(setting, ',');
      int64_t value = 0;
      const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
      if (error != std::errc() || end != text.end() || value < least || value > most) {
        throw refuse(fmt::format("{} must be a whole number from {} to {}", key, least, most));
      }
      return value;
    };
    if (key == "rank") {
      fault.rank = static_cast<int>(number(0, ranks - 1));
    } else if (key == "request") {
      fault.request = number(1, 1'000'000'000);
    } else if (key == "call") {
      if (fault.kind == Kind::wrong_root)
        throw refuse("wrong_root takes no call: it spoils the next broadcast");
      fault.call = number(1, 1'000'000);
    } else {
      throw refuse(fmt::format("unknown setting '{}'; use rank, request or call", key));
    }
  }
  return fault;
}

FaultyCommunicator::FaultyCommunicator(std::unique_ptr<Communicator> inner,
                                       std::optional<Fault> fault)
    : inner_(std::move(inner)) {
  if (fault && fault->rank == inner_->rank()) fault_ = fault;
}

void FaultyCommunicator::begin_step(int64_t newest_request) {
  armed_ = fault_ && (armed_ || newest_request >= fault_->request);
}

void FaultyCommunicator::all_reduce(void* data, size_t count, ncclDataType_t type, ncclRedOp_t op) {
  if (armed_ && fault_->kind != Fault::Kind::wrong_root && --fault_->call == 0) {
    armed_ = false;
    const Fault::Kind kind = std::exchange(fault_, std::nullopt)->kind;
    if (kind == Fault::Kind::skip_call) return;
    if (kind == Fault::Kind::wrong_op) throw StepAbandoned{};
    if (kind == Fault::Kind::wrong_size) count /= 2;
    if (kind == Fault::Kind::wrong_dtype) type = type == ncclFloat16 ? ncclBfloat16 : ncclFloat16;
    if (kind == Fault::Kind::wrong_reduce_op) op = ncclMax;
  }
  inner_->all_reduce(data, count, type, op);
}

void FaultyCommunicator::all_gather(const void* shard, void* whole, size_t count,
                                    ncclDataType_t type) {
  inner_->all_gather(shard, whole, count, type);
}

void FaultyCommunicator::broadcast(void* data, size_t count, ncclDataType_t type, int root) {
  if (armed_ && fault_->kind == Fault::Kind::wrong_root) {
    armed_ = false;
    fault_.reset();
    root = (root + 1) % size();
  }
  inner_->broadcast(data, count, type, root);
}

}  // namespace llmbench::engine
