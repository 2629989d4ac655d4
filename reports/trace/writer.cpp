#include "reports/trace/writer.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>

namespace llmbench::trace {
namespace {

// The kernel picks the time-stamp counter only where it is steady and the same on every core.
bool kernel_trusts_tsc() {
  const int fd = ::open("/sys/devices/system/clocksource/clocksource0/current_clocksource",
                        O_RDONLY | O_CLOEXEC);
  if (fd < 0) return false;
  std::array<char, 8> name{};
  const bool trusted =
      read(fd, name.data(), name.size() - 1) == 4 && std::string_view(name.data()) == "tsc\n";
  close(fd);
  return trusted;
}

uint32_t own_pid_namespace() {
  std::array<char, 32> link{};  // "pid:[4026531836]"
  if (readlink("/proc/self/ns/pid", link.data(), link.size() - 1) < 0) return 0;
  uint32_t inode = 0;
  for (const char digit : link) {
    if (digit >= '0' && digit <= '9') inode = 10 * inode + digit - '0';
  }
  return inode;
}

}  // namespace

SlowPath::SlowPath(pthread_mutex_t* mutex) : mutex_(mutex), saved_errno_(errno) {
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &saved_cancel_state_);
  if (mutex_ != nullptr) pthread_mutex_lock(mutex_);
}

SlowPath::~SlowPath() {
  if (mutex_ != nullptr) pthread_mutex_unlock(mutex_);
  pthread_setcancelstate(saved_cancel_state_, nullptr);
  errno = saved_errno_;
}

int Writer::open(const char* folder, bool keep_all) {
  keep_all_ = keep_all;
  use_tsc_ = kernel_trusts_tsc();
  const ClockReading first = read_both_clocks();
  const int64_t first_wall_ns = read_clock_ns(CLOCK_REALTIME);
  decltype(Header::host) host{};
  gethostname(host.data(), host.size() - 1);

  if (const int error = create_file(folder, host.data())) return error;
  header_ = reinterpret_cast<Header*>(extend(0, segments_offset, sizeof(Header)));
  if (header_ == nullptr) {
    const int error = errno;
    unlink(path_.data());
    return error;
  }
  header_->version = format_version;
  header_->flags = keep_all ? flag::keeps_all : 0;
  header_->pid = getpid();
  header_->parent_pid = getppid();
  header_->pid_namespace = own_pid_namespace();
  header_->launcher_rank = -1;
  header_->definition_bytes_used = definition_alignment;  // so that no definition has id zero
  header_->host = host;
  header_->clock.first = first;
  header_->clock.first_wall_ns = first_wall_ns;
  calibrate();
  std::atomic_thread_fence(std::memory_order_release);
  header_->magic = magic;
  return 0;
}

void Writer::set_hook_failure(std::string_view reason) {
  if (header_->hook_failure[0] == '\0')
    std::ranges::copy(reason.substr(0, header_->hook_failure.size() - 1),
                      header_->hook_failure.begin());
}

int Writer::start(int launcher_rank) {
  std::byte* tables = extend(0, segments_offset, segments_offset);
  if (tables != nullptr) munmap(tables, segments_offset);  // header_ maps them already
  if (tables == nullptr || !add_segment(0, 0)) {
    const int error = errno;
    unlink(path_.data());
    return error;
  }
  header_->launcher_rank = launcher_rank;
  store_shared(header_->lane_count, 1);
  return 0;
}

// A pid comes back after an exec or a restart, so later files take a suffix.
int Writer::create_file(const char* folder, const char* host) {
  for (int attempt = 0; attempt < 10'000; ++attempt) {
    std::array<char, 16> suffix{};
    if (attempt > 0) std::snprintf(suffix.data(), suffix.size(), "-%d", attempt);
    const int length = std::snprintf(path_.data(), path_.size(), "%s/%s-%d%s.trace", folder, host,
                                     getpid(), suffix.data());
    if (length >= std::ssize(path_)) return ENAMETOOLONG;
    const int fd = ::open(path_.data(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd >= 0) return close(fd) == 0 ? 0 : errno;
    if (errno != EEXIST) break;
  }
  return errno;
}

// Returns null and sets errno on failure.
std::byte* Writer::extend(size_t offset, size_t bytes, size_t reserved) const {
  // Growing a file past the limit raises SIGXFSZ, which would kill the program.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < offset + reserved) {
    errno = EFBIG;
    return nullptr;
  }
  const int fd = ::open(path_.data(), O_RDWR | O_CLOEXEC);
  if (fd < 0) return nullptr;
  int error = EINTR;
  while (error == EINTR) {
    error = posix_fallocate(fd, static_cast<off_t>(offset), static_cast<off_t>(reserved));
  }
  void* memory = MAP_FAILED;
  if (error == 0) {
    memory =
        mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, static_cast<off_t>(offset));
    error = errno;
  }
  close(fd);
  errno = error;
  return memory != MAP_FAILED ? static_cast<std::byte*>(memory) : nullptr;
}

bool Writer::add_segment(uint32_t lane, uint32_t ordinal) {
  const uint32_t count = header_->segment_count;
  std::byte* segment =
      extend(segments_offset + count * segment_bytes, segment_bytes, segment_bytes);
  if (segment == nullptr) {
    raise(flag::disk_full);
    return false;
  }
  *reinterpret_cast<SegmentHeader*>(segment) = {lane, ordinal};
  store_shared(header_->segment_count, count + 1);
  segments_[ordinal][lane].store(reinterpret_cast<Record*>(segment + segment_header_bytes));
  return true;
}

bool Writer::add_lanes_through(uint32_t lane) {
  const SlowPath slow(&mutex_);
  for (uint32_t next = header_->lane_count; next <= lane; ++next) {
    if (next == max_lanes || !add_segment(next, 0)) return false;
    store_shared(header_->lane_count, next + 1);
  }
  return true;
}

Record* Writer::grow_to(uint32_t lane, uint64_t index) {
  if (raised(flag::disk_full)) return nullptr;
  const SlowPath slow(&mutex_);
  const uint64_t ordinal = index / segment_records;
  if (ordinal >= max_segments_per_lane) {
    raise(flag::disk_full);
  } else if (slot(lane, index) == nullptr) {
    add_segment(lane, static_cast<uint32_t>(ordinal));
  }
  return slot(lane, index);
}

DefinitionId Writer::define(DefinitionKind kind, std::string_view head, std::string_view tail) {
  const SlowPath slow(&mutex_);
  const size_t used = header_->definition_bytes_used;
  const size_t bytes = head.size() + tail.size();
  if (used + definition_footprint(bytes) > definitions_bytes) {
    raise(flag::tables_full);
    return 0;
  }
  char* start = reinterpret_cast<char*>(header_) + definitions_offset + used;
  *reinterpret_cast<DefinitionHeader*>(start) = {kind, static_cast<uint32_t>(bytes)};
  std::ranges::copy(tail, std::ranges::copy(head, start + sizeof(DefinitionHeader)).out);
  store_shared(header_->definition_bytes_used,
               static_cast<uint32_t>(used + definition_footprint(bytes)));
  return static_cast<DefinitionId>(used / definition_alignment);
}

CommunicatorDefinition& Writer::communicator(DefinitionId id) const {
  char* start = reinterpret_cast<char*>(header_) + definitions_offset + id * definition_alignment;
  return *reinterpret_cast<CommunicatorDefinition*>(start + sizeof(DefinitionHeader));
}

RangeSlot* Writer::claim_range_slot(uint32_t thread) {
  char* start = reinterpret_cast<char*>(header_) + range_slots_offset;
  for (RangeSlot& slot : *reinterpret_cast<RangeSlots*>(start)) {
    uint32_t owner = load_shared(slot.thread);
    if (owner == 0 && std::atomic_ref(slot.thread).compare_exchange_strong(owner, thread))
      return &slot;
  }
  return nullptr;
}

uint64_t Writer::put_exception(ExceptionRecord exception, uint64_t replaced) {
  auto& ring =
      *reinterpret_cast<ExceptionRing*>(reinterpret_cast<char*>(header_) + exceptions_offset);
  const bool replaces = replaced != 0 && ring[(replaced - 1) % ring.size()].stamp == replaced;
  const uint64_t stamp = replaces ? replaced : ++exceptions_;
  ExceptionRecord& slot = ring[(stamp - 1) % ring.size()];
  exception.stamp = 0;
  exception.raised = replaces ? slot.raised : now();
  store_shared(slot.stamp, 0);
  std::atomic_thread_fence(std::memory_order_release);
  slot = exception;
  store_shared(slot.stamp, stamp);
  return stamp;
}

// The tightest of a few tries, since the thread may be descheduled between the two clocks.
ClockReading Writer::read_both_clocks() const {
  ClockReading best{};
  uint64_t best_spread = UINT64_MAX;
  for (int attempt = 0; attempt < 3; ++attempt) {
    const uint64_t before = read_ticks();
    const int64_t monotonic_ns = read_clock_ns(CLOCK_MONOTONIC);
    const uint64_t spread = read_ticks() - before;
    if (spread < best_spread) {
      best = {before + spread / 2, monotonic_ns};
      best_spread = spread;
    }
  }
  return best;
}

// Runs each time the trace's age has doubled, and at least every second or so of activity.
void Writer::calibrate() {
  uint64_t due = next_calibration_.load();
  if (due == UINT64_MAX || !next_calibration_.compare_exchange_strong(due, UINT64_MAX)) return;
  Clock& clock = header_->clock;
  const ClockReading reading = read_both_clocks();
  const uint32_t spare = 1 - clock.current;
  clock.latest[spare] = reading;
  store_shared(clock.current, spare);
  const uint64_t age = reading.ticks - clock.first.ticks;
  next_calibration_.store(reading.ticks + std::min<uint64_t>(age, uint64_t{1} << 31));
}

}  // namespace llmbench::trace
