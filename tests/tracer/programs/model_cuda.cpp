#include "tests/tracer/programs/model_cuda.h"

#include <cstdlib>
#include <memory>

namespace llmbench::test::model {
namespace {

std::mutex mutex;
std::condition_variable changed;

// Two queues meet: the first job lets the second one end.
std::pair<Job, Job> make_gate() {
  const auto is_open = std::make_shared<bool>();
  return {[=] { change([&] { *is_open = true; }); }, [=] { await([&] { return *is_open; }); }};
}

}  // namespace

void change(const Job& job) {
  const std::lock_guard lock(mutex);
  job();
  changed.notify_all();
}

void await(const std::function<bool()>& condition) {
  std::unique_lock lock(mutex);
  changed.wait(lock, condition);
}

Queue::Queue() {
  std::thread([this] {
    for (Job job;; change([&] { jobs_.pop_front(); })) {
      await([&] { return !jobs_.empty() && (job = jobs_.front()); });
      job();
    }
  }).detach();
}

void Queue::push(Job job) {
  change([&] { jobs_.push_back(std::move(job)); });
}

void Queue::await_fewer_than(size_t jobs) {
  await([&] { return jobs_.size() < jobs; });
}

bool Queue::is_busy() {
  const std::lock_guard lock(mutex);
  return !jobs_.empty();
}

void Stream::run(const Job& kernel) {
  if (capturing != nullptr) return capturing->kernels.push_back(kernel);
  device.push(kernel);
}

void Stream::run_after_callback(const Job& callback, const Job& kernel) {
  if (capturing != nullptr) {
    capturing->callbacks.push_back(callback);
  } else {
    const auto [open, pass] = make_gate();
    host.push(callback);
    host.push(open);
    device.push(pass);
  }
  run(kernel);
}

void Stream::launch(const Graph& graph) {
  const auto [open, pass] = make_gate();
  device.push(open);
  host.push(pass);
  for (const Job& callback : graph.callbacks) run_after_callback(callback, [] {});
  for (const Job& kernel : graph.kernels) run(kernel);
}

// By this the tracer knows a driver.
// NOLINTNEXTLINE(*-naming)
extern "C" int cuInit(unsigned /*flags*/) {
  return 0;
}

// NOLINTNEXTLINE(*-naming)
extern "C" int cuStreamIsCapturing(cudaStream_t stream, int* status) {
  if (std::getenv("MODEL_CUDA_IS_SILENT") != nullptr) return 1;
  *status = stream_of(stream).capturing != nullptr ? 1 : 0;
  return 0;
}

}  // namespace llmbench::test::model
