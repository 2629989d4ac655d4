#include "tools/tracer/state.h"

#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace llmbench::tracer {
namespace {

struct Settings {
  std::array<char, PATH_MAX> folder;
  bool keep_all;
};

Settings settings;
pthread_once_t library_once = PTHREAD_ONCE_INIT;
pthread_key_t thread_key;
bool has_thread_key = false;
pthread_mutex_t start_mutex = PTHREAD_MUTEX_INITIALIZER;
ProcessState* opened = nullptr;  // under start_mutex
std::atomic<bool> start_failed = false;

void release_thread(void* state) {
  static_cast<ThreadState*>(state)->ranges.release_slot();
  this_thread.state = nullptr;
  std::free(state);
}

// The child shares the parent's mapping, so it must leave that trace alone and start its own.
void reset_in_child() {
  detail::process.store(nullptr);
  opened = nullptr;
  start_mutex = PTHREAD_MUTEX_INITIALIZER;
  this_thread.call = nullptr;
  if (ThreadState* thread = this_thread.state) {
    thread->id = gettid();
    thread->lanes = {};
    thread->torch_call = {};
    thread->pending_count = thread->grouped_count = 0;
    thread->ranges.forget_trace();
  }
}

void initialize_library() {
  if (const char* folder = std::getenv("LLMBENCH_TRACE_DIR")) {
    std::snprintf(settings.folder.data(), settings.folder.size(), "%s", folder);
  }
  const char* keep = std::getenv("LLMBENCH_TRACE_KEEP");
  settings.keep_all = keep != nullptr && std::strcmp(keep, "all") == 0;
  has_thread_key = pthread_key_create(&thread_key, release_thread) == 0;
  pthread_atfork(nullptr, nullptr, reset_in_child);
}

// At load, before the program can clear its environment; another constructor may get there first.
[[gnu::constructor]] void initialize_once() {
  pthread_once(&library_once, initialize_library);
}

int launcher_rank() {
  for (const char* name : {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"}) {
    const char* text = std::getenv(name);
    if (text == nullptr || *text == '\0') continue;
    int rank = 0;
    for (; *text >= '0' && *text <= '9' && rank < 100'000'000; ++text)
      rank = 10 * rank + *text - '0';
    if (*text == '\0') return rank;
  }
  return -1;
}

void warn_cannot_write(int error) {
  std::array<char, 320> problem{};
  std::snprintf(problem.data(), problem.size(), "not tracing: cannot write to %.256s",
                settings.folder.data());
  warn_once(problem.data(), std::strerror(error));
}

ProcessState* open_trace() {
  if (settings.folder[0] == '\0') {
    warn_once("not tracing", "LLMBENCH_TRACE_DIR is not set");
    return nullptr;
  }
  void* memory = mmap(nullptr, sizeof(ProcessState), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  auto* state = static_cast<ProcessState*>(memory);
  const int error =
      memory == MAP_FAILED ? errno : state->writer.open(settings.folder.data(), settings.keep_all);
  if (error == 0) return state;
  if (memory != MAP_FAILED) munmap(memory, sizeof(ProcessState));
  warn_cannot_write(error);
  return nullptr;
}

StackBounds stack_of_this_thread() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {};
  void* low = nullptr;
  size_t bytes = 0;
  pthread_attr_getstack(&attributes, &low, &bytes);
  pthread_attr_destroy(&attributes);
  return {reinterpret_cast<uintptr_t>(low), reinterpret_cast<uintptr_t>(low) + bytes};
}

}  // namespace

ProcessState* opened_process_state() {
  if (start_failed.load(std::memory_order_relaxed)) return nullptr;
  initialize_once();
  const trace::SlowPath slow(&start_mutex);
  if (opened == nullptr && !start_failed.load()) {
    opened = open_trace();
    start_failed.store(opened == nullptr);
  }
  return opened;
}

ProcessState* detail::start_process() {
  ProcessState* state = opened_process_state();
  if (state == nullptr) return nullptr;
  const trace::SlowPath slow(&start_mutex);
  if (process.load() == nullptr && !start_failed.load()) {
    if (const int error = state->writer.start(launcher_rank())) {
      start_failed.store(true);
      warn_cannot_write(error);
    } else {
      process.store(state);
    }
  }
  return process.load();
}

ThreadState* detail::start_thread() {
  const trace::SlowPath slow;
  initialize_once();
  auto* state = static_cast<ThreadState*>(std::calloc(1, sizeof(ThreadState)));
  if (state == nullptr) return nullptr;
  state->id = gettid();
  state->stack = stack_of_this_thread();
  if (has_thread_key) pthread_setspecific(thread_key, state);
  return this_thread.state = state;
}

const char* trace_folder() {
  initialize_once();
  return settings.folder.data();
}

void warn_once(const char* problem, const char* detail) {
  static std::atomic<bool> warned = false;
  if (warned.load(std::memory_order_relaxed) || warned.exchange(true)) return;
  const trace::SlowPath slow;
  // A full pipe would block, and one with no reader would raise SIGPIPE.
  pollfd output{.fd = STDERR_FILENO, .events = POLLOUT};
  if (poll(&output, 1, 0) != 1 || output.revents != POLLOUT) return;
  std::array<char, 512> line{};
  std::snprintf(line.data(), line.size(), "llmbench tracer: %.320s: %.160s\n", problem, detail);
  [[maybe_unused]] const ssize_t written =
      write(STDERR_FILENO, line.data(), std::strlen(line.data()));
}

}  // namespace llmbench::tracer
