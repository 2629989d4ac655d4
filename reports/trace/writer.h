#pragma once

#include <pthread.h>
#include <x86intrin.h>

#include <array>
#include <atomic>
#include <climits>
#include <cstdint>
#include <ctime>
#include <string_view>

#include "reports/trace/format.h"

namespace llmbench::trace {

// Names a record for later updates. It fits a pointer, and is harmless once the ring has moved on.
class Ticket {
 public:
  Ticket() = default;
  Ticket(uint32_t lane, uint64_t index) : bits_((index + 1) * max_lanes + lane) {}
  explicit Ticket(void* handle) : bits_(reinterpret_cast<uint64_t>(handle)) {}

  void* handle() const { return reinterpret_cast<void*>(bits_); }
  uint32_t lane() const { return bits_ % max_lanes; }
  uint64_t stamp() const { return bits_ / max_lanes; }

 private:
  uint64_t bits_ = 0;
};

// Held for anything rare. Keeps errno as it was and the thread safe from cancellation.
class SlowPath {
 public:
  explicit SlowPath(pthread_mutex_t* mutex = nullptr);
  ~SlowPath();
  SlowPath(const SlowPath&) = delete;
  SlowPath& operator=(const SlowPath&) = delete;

 private:
  pthread_mutex_t* mutex_;
  int saved_errno_;
  int saved_cancel_state_ = 0;
};

// Writes a trace file from any number of threads. It holds no descriptor, since the program may
// close them all, and reserves disk space before mapping it, since a full disk would be a SIGBUS.
//
// It is valid when all zero, is never destroyed, and uses only the C library.
class Writer {
 public:
  // Creates FOLDER/HOST-PID.trace with just a header. Returns zero or an errno.
  int open(const char* folder, bool keep_all);
  void set_hook_failure(std::string_view reason);
  Header& header() const { return *header_; }

  // Reserves the rest, with one lane, which all but raise() below needs. Returns zero, or an errno
  // after removing the file.
  int start(int launcher_rank);

  // Makes lanes up to `lane` usable. False if there can be no more.
  bool add_lanes_through(uint32_t lane);

  // The payload is the two parts end to end. Returns zero when there is no room.
  DefinitionId define(DefinitionKind kind, std::string_view head, std::string_view tail = {});
  template <typename Payload>
  DefinitionId define(DefinitionKind kind, const Payload& head, std::string_view tail = {}) {
    return define(kind, {reinterpret_cast<const char*>(&head), sizeof head}, tail);
  }
  CommunicatorDefinition& communicator(DefinitionId id) const;

  // Null if all are taken. The thread frees it by zeroing RangeSlot::thread.
  RangeSlot* claim_range_slot(uint32_t thread);

  // Returns its stamp. Given that of an earlier one, it replaces it but for the time. Callers take
  // turns, by Python's lock.
  uint64_t put_exception(ExceptionRecord exception, uint64_t replaced);

  void raise(uint32_t flags) { std::atomic_ref(header_->flags).fetch_or(flags); }
  bool raised(uint32_t flags) const { return (load_shared(header_->flags) & flags) != 0; }

  // The hot path: no lock, allocation or system call, but for a new segment when all is kept.
  // `fill` sets the record's fields from `seq` to `reduction`.
  template <typename Fill>
  Ticket append(uint32_t lane, Fill fill) {
    const uint64_t index =
        std::atomic_ref(header_->lanes[lane].calls).fetch_add(1, std::memory_order_relaxed);
    Record* record = slot(lane, index);
    if (record == nullptr) record = grow_to(lane, index);
    if (record == nullptr) return {};
    __builtin_prefetch(record + 4, 1);
    store_shared(record->stamp, 0);
    std::atomic_thread_fence(std::memory_order_release);
    fill(*record);
    record->result = absent;
    record->channels = record->channels_finished = 0;
    record->started = record->finished = 0;
    store_shared(record->stamp, index + 1);
    return {lane, index};
  }

  // Null if the record is gone.
  Record* find(Ticket ticket) const {
    if (ticket.stamp() == 0) return nullptr;
    Record* record = slot(ticket.lane(), ticket.stamp() - 1);
    return record != nullptr && load_shared(record->stamp) == ticket.stamp() ? record : nullptr;
  }

  // A lost update is fine: a watchdog asks only whether the number has changed.
  void note_progress(uint32_t lane) {
    uint64_t& progress = header_->lanes[lane].progress;
    store_shared(progress, load_shared(progress) + 1);
  }

  uint64_t now() {
    const uint64_t ticks = read_ticks();
    if (ticks > next_calibration_.load(std::memory_order_relaxed)) calibrate();
    return ticks;
  }

 private:
  static constexpr uint64_t max_segments_per_lane = 4096;

  Record* slot(uint32_t lane, uint64_t index) const {
    const uint64_t ordinal = keep_all_ ? index / segment_records : 0;
    if (ordinal >= max_segments_per_lane) return nullptr;
    Record* records = segments_[ordinal][lane].load(std::memory_order_acquire);
    return records != nullptr ? records + index % segment_records : nullptr;
  }

  static int64_t read_clock_ns(clockid_t clock) {
    timespec time{};
    clock_gettime(clock, &time);
    return time.tv_sec * 1'000'000'000 + time.tv_nsec;
  }
  uint64_t read_ticks() const { return use_tsc_ ? __rdtsc() : read_clock_ns(CLOCK_MONOTONIC); }
  ClockReading read_both_clocks() const;
  void calibrate();

  int create_file(const char* folder, const char* host);
  // Reserves the first `reserved` bytes of what it maps.
  std::byte* extend(size_t offset, size_t bytes, size_t reserved) const;
  bool add_segment(uint32_t lane, uint32_t ordinal);
  Record* grow_to(uint32_t lane, uint64_t index);

  Header* header_;
  bool keep_all_;
  bool use_tsc_;
  uint64_t exceptions_;
  std::atomic<uint64_t> next_calibration_;
  std::array<std::array<std::atomic<Record*>, max_lanes>, max_segments_per_lane> segments_;
  pthread_mutex_t mutex_;
  std::array<char, PATH_MAX> path_;
};

}  // namespace llmbench::trace
