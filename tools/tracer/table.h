#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace llmbench::tracer {

constexpr uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return (hash ^ hash >> 29) + 1;
}

constexpr uint64_t hash_bytes(std::string_view bytes) {
  uint64_t hash = bytes.size();
  for (const char byte : bytes) hash = mix(hash, static_cast<uint8_t>(byte));
  return hash;
}

// A fixed-size map between non-zero words. Reads take no lock; the caller serialises calls of
// set(). It is empty when all zero, so its untouched pages cost nothing.
template <unsigned index_bits>
class Table {
 public:
  // Zero if absent.
  uint64_t get(uint64_t key) const {
    for (size_t probe = 0; probe < max_probes; ++probe) {
      const Entry& entry = entries_[position(key, probe)];
      const uint64_t found = entry.key.load(std::memory_order_acquire);
      if (found == key) return entry.value.load(std::memory_order_acquire);
      if (found == 0) break;
    }
    return 0;
  }

  // A value of zero frees the entry. False if there is no room.
  bool set(uint64_t key, uint64_t value) {
    Entry* vacant = nullptr;
    for (size_t probe = 0; probe < max_probes; ++probe) {
      Entry& entry = entries_[position(key, probe)];
      if (entry.key == key) {
        entry.value = value;
        return true;
      }
      if (vacant == nullptr && entry.value == 0) vacant = &entry;
      if (entry.key == 0) break;
    }
    if (vacant == nullptr) return false;
    // The key first, so that a reader of the old key never gets the new value.
    vacant->key = key;
    vacant->value = value;
    return true;
  }

  template <typename Predicate>
  void erase_keys(Predicate is_stale) {
    for (Entry& entry : entries_) {
      if (entry.value != 0 && is_stale(entry.key.load())) entry.value = 0;
    }
  }

 private:
  static constexpr size_t size = size_t{1} << index_bits;
  static constexpr size_t max_probes = 64;

  struct Entry {
    std::atomic<uint64_t> key;
    std::atomic<uint64_t> value;
  };

  static size_t position(uint64_t key, size_t probe) {
    return ((key * 0x9e3779b97f4a7c15 >> (64 - index_bits)) + probe) % size;
  }

  std::array<Entry, size> entries_;
};

}  // namespace llmbench::tracer
