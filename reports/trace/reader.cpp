#include "reports/trace/reader.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <stdexcept>
#include <system_error>

#include <fmt/format.h>

#include "reports/trace/other_version.h"

namespace llmbench::trace {
namespace {

namespace fs = std::filesystem;

constexpr size_t deepest_site = 64;

std::shared_ptr<const char> map_file(const fs::path& file, size_t size) {
  const int fd = open(file.c_str(), O_RDONLY | O_CLOEXEC);
  void* memory = fd >= 0 ? mmap(nullptr, size, PROT_READ, MAP_SHARED, fd, 0) : MAP_FAILED;
  const int error = errno;
  if (fd >= 0) close(fd);
  if (memory == MAP_FAILED) throw std::system_error(error, std::generic_category(), file);
  // Most of the file is space that was only reserved, which the kernel would otherwise read ahead.
  madvise(memory, size, MADV_RANDOM);
  return {static_cast<const char*>(memory), [memory, size](const char*) { munmap(memory, size); }};
}

// Has the kernel read a part of a mapping in large pieces, and not page by page.
template <typename T>
void read_ahead(std::span<const T> part) {
  constexpr uintptr_t page_bytes = 4096;
  constexpr size_t piece_bytes = 128 << 10;  // it takes only so much at one asking
  const size_t lead = reinterpret_cast<uintptr_t>(part.data()) % page_bytes;
  char* start = const_cast<char*>(reinterpret_cast<const char*>(part.data())) - lead;
  const size_t bytes = lead + part.size_bytes();
  for (size_t done = 0; bytes > page_bytes && done < bytes; done += piece_bytes)
    madvise(start + done, std::min(piece_bytes, bytes - done), MADV_WILLNEED);
}

// Those of a segment from the one of index `first`, which may wrap round.
void read_ahead(std::span<const Record> records, uint64_t first, uint64_t count) {
  const size_t start = std::min<size_t>(first % segment_records, records.size());
  const size_t before_wrap = std::min<size_t>(count, records.size() - start);
  read_ahead(records.subspan(start, before_wrap));
  read_ahead(records.first(std::min<size_t>(count - before_wrap, start)));
}

// Takes a T off the front of `bytes`, if there is one.
template <typename T>
std::optional<T> take(std::string_view& bytes) {
  if (bytes.size() < sizeof(T)) return std::nullopt;
  T value;
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  bytes.remove_prefix(sizeof value);
  return value;
}

// Empty if it has not been written, or was being written meanwhile.
template <typename Stamped>
std::optional<Stamped> copy_if_steady(const Stamped& live) {
  const auto stamp = load_shared(live.stamp);
  const Stamped copy = live;
  // The loads of the copy may not move past this one: x86 keeps loads in order.
  std::atomic_signal_fence(std::memory_order_acquire);
  if (stamp == 0 || load_shared(live.stamp) != stamp) return std::nullopt;
  return copy;
}

std::optional<Record> copy_if_whole(const Record& live, uint64_t index) {
  std::optional<Record> copy = copy_if_steady(live);
  if (!copy || copy->stamp != index + 1) return std::nullopt;
  if (copy->channels_finished != copy->channels) copy->finished = 0;
  return copy;
}

// The ring came round after its header was read or copied, which is no damage.
bool is_overtaken(const Record& live, uint64_t index) {
  return load_shared(live.stamp) == index + 1 + segment_records;
}

}  // namespace

Reader::Reader(const fs::path& file) : path_(file) {
  const std::optional<Header> header = peek_header(file);
  if (!header) throw std::runtime_error(fmt::format("{}: not an llmbench trace", file.string()));
  if (header->version != format_version) {
    throw std::runtime_error(file.string() + ": " +
                             describe_other_version("trace", header->version, format_version));
  }
  header_ = *header;
  header_.lane_count = std::min(header_.lane_count, max_lanes);
  size_ = fs::file_size(file);
  bytes_ = map_file(file, size_);
  read_definitions();
  find_segments();
}

std::string Reader::host() const {
  return text_of(header_.host);
}

std::string Reader::hook_failure() const {
  return text_of(header_.hook_failure);
}

void Reader::read_definitions() {
  if (size_ < definitions_offset) return;
  const std::string_view area(bytes_.get() + definitions_offset,
                              std::min({size_ - definitions_offset, definitions_bytes,
                                        size_t{header_.definition_bytes_used}}));
  read_ahead(std::span(area));
  for (size_t offset = definition_alignment; offset < area.size();) {
    std::string_view rest = area.substr(offset);
    const auto definition = take<DefinitionHeader>(rest);
    if (!definition || definition->bytes > rest.size()) return;
    add_definition(static_cast<DefinitionId>(offset / definition_alignment), definition->kind,
                   rest.substr(0, definition->bytes));
    offset += definition_footprint(definition->bytes);
  }
}

void Reader::add_definition(DefinitionId id, DefinitionKind kind, std::string_view payload) {
  switch (kind) {
    case DefinitionKind::name:
      names_[id] = payload;
      break;
    case DefinitionKind::module:
      if (const auto module = take<ModuleDefinition>(payload)) {
        const auto build_id =
            std::span(module->build_id)
                .first(std::min<size_t>(module->build_id_bytes, module->build_id.size()));
        modules_[id] = {std::string(payload), fmt::format("{:02x}", fmt::join(build_id, ""))};
      }
      break;
    case DefinitionKind::frame:
      if (const auto frame = take<FrameDefinition>(payload)) frames_[id] = *frame;
      break;
    case DefinitionKind::python_frame:
      if (const auto frame = take<PythonFrameDefinition>(payload)) python_frames_[id] = *frame;
      break;
    case DefinitionKind::communicator:
      if (const auto communicator = take<CommunicatorDefinition>(payload)) {
        if (communicator->lane < header_.lane_count) communicators_[id] = *communicator;
        while (const auto rank = take<int32_t>(payload)) ranks_in_parent_[id].push_back(*rank);
      }
      break;
  }
}

void Reader::find_segments() {
  for (size_t index = 0; index < header_.segment_count; ++index) {
    const size_t start = segments_offset + index * segment_bytes;
    const size_t records_start = start + segment_header_bytes;
    if (records_start > size_) return;
    const auto& segment = *reinterpret_cast<const SegmentHeader*>(bytes_.get() + start);
    segments_[{segment.lane, segment.ordinal}] = {
        reinterpret_cast<const Record*>(bytes_.get() + records_start),
        std::min(segment_records, (size_ - records_start) / sizeof(Record))};
  }
}

uint64_t Reader::for_each_record(uint32_t lane, const std::function<void(const Record&)>& visit,
                                 uint64_t last) const {
  const uint64_t end = header_.lanes.at(lane).calls;
  const bool ring = (header_.flags & flag::keeps_all) == 0;
  const uint64_t begin = end - std::min({end, last, ring ? segment_records : end});
  uint64_t whole = 0;
  // By segment, not by index, so that a damaged count cannot make this longer than the file.
  for (auto entry = segments_.lower_bound({lane, 0});
       entry != segments_.end() && entry->first.first == lane; ++entry) {
    const std::span<const Record> records = entry->second;
    const uint64_t first = ring ? begin : entry->first.second * segment_records;
    const uint64_t from = std::max(first, begin);
    if (from < end && from - first < segment_records) read_ahead(records, from, end - from);
    for (uint64_t index = from; index < end && index - first < segment_records; ++index) {
      if (index % segment_records >= records.size()) continue;
      if (const auto record = copy_if_whole(records[index % segment_records], index)) {
        visit(*record);
        ++whole;
      } else if (ring && is_overtaken(records[index % segment_records], index)) {
        ++whole;
      }
    }
    if (ring) break;
  }
  return end - begin - whole;
}

int64_t Reader::monotonic_ns(uint64_t ticks) const {
  const ClockReading first = header_.clock.first;
  const ClockReading last = header_.clock.latest.at(header_.clock.current % 2);
  const auto since_first = [&](uint64_t reading) {
    return static_cast<long double>(static_cast<int64_t>(reading - first.ticks));
  };
  if (last.ticks == first.ticks) return first.monotonic_ns;
  const long double span_ns = static_cast<long double>(last.monotonic_ns) - first.monotonic_ns;
  const long double ns =
      first.monotonic_ns + since_first(ticks) * span_ns / since_first(last.ticks);
  return static_cast<int64_t>(std::clamp(ns, 0.0L, 0x1p61L));
}

int64_t Reader::wall_ns(uint64_t ticks) const {
  return static_cast<int64_t>(static_cast<uint64_t>(header_.clock.first_wall_ns) +
                              monotonic_ns(ticks) - header_.clock.first.monotonic_ns);
}

void Reader::forget_communicators_after(uint32_t definition_bytes) {
  const auto first_later = static_cast<DefinitionId>(definition_bytes / definition_alignment);
  communicators_.erase(communicators_.lower_bound(first_later), communicators_.end());
}

std::vector<int32_t> Reader::ranks_in_parent(DefinitionId communicator) const {
  const auto ranks = ranks_in_parent_.find(communicator);
  return ranks != ranks_in_parent_.end() ? ranks->second : std::vector<int32_t>();
}

std::string Reader::name(DefinitionId id) const {
  const auto name = names_.find(id);
  return name != names_.end() ? name->second : "";
}

ReturnAddress Reader::return_address(const FrameDefinition& frame) const {
  const auto module = modules_.find(frame.module);
  ReturnAddress result = module != modules_.end() ? module->second : ReturnAddress{};
  result.address = frame.address;
  return result;
}

std::vector<ReturnAddress> Reader::site(DefinitionId id) const {
  std::vector<ReturnAddress> addresses;
  for (auto frame = frames_.find(id); frame != frames_.end() && addresses.size() < deepest_site;
       frame = frames_.find(frame->second.callee)) {
    addresses.push_back(return_address(frame->second));
  }
  std::ranges::reverse(addresses);
  return addresses;
}

reports::Stack Reader::python_site(DefinitionId id) const {
  reports::Stack stack;
  for (auto frame = python_frames_.find(id);
       frame != python_frames_.end() && stack.size() < deepest_site;
       frame = python_frames_.find(frame->second.callee)) {
    stack.push_back({name(frame->second.function), name(frame->second.file), frame->second.line});
  }
  std::ranges::reverse(stack);
  return stack;
}

std::vector<ReturnAddress> Reader::all_return_addresses() const {
  std::vector<ReturnAddress> addresses;
  addresses.reserve(frames_.size());
  for (const auto& [id, frame] : frames_) addresses.push_back(return_address(frame));
  return addresses;
}

std::map<uint32_t, std::string> Reader::open_ranges() const {
  std::map<uint32_t, std::string> ranges;
  if (size_ < definitions_offset) return ranges;
  const auto& slots = *reinterpret_cast<const RangeSlots*>(bytes_.get() + range_slots_offset);
  read_ahead<RangeSlot>(slots);
  for (const RangeSlot& slot : slots) {
    const std::optional<RangeSlot> copy = copy_if_steady(slot);
    const size_t length = copy ? std::min<size_t>(copy->stamp & 0xff, copy->name.size()) : 0;
    if (length > 0) ranges[copy->thread].assign(copy->name.data(), length);
  }
  return ranges;
}

std::vector<ExceptionRecord> Reader::exceptions() const {
  std::vector<ExceptionRecord> whole;
  if (size_ < definitions_offset) return whole;
  const auto& ring = *reinterpret_cast<const ExceptionRing*>(bytes_.get() + exceptions_offset);
  read_ahead<ExceptionRecord>(ring);
  for (const ExceptionRecord& live : ring) {
    if (const auto copy = copy_if_steady(live)) whole.push_back(*copy);
  }
  std::ranges::sort(whole, {}, &ExceptionRecord::stamp);
  return whole;
}

uint64_t Reader::used_bytes() const {
  uint64_t used = 0;
  for (const auto& [key, records] : segments_) {
    const auto [lane, ordinal] = key;
    const uint64_t calls = lane < max_lanes ? header_.lanes.at(lane).calls : 0;
    const uint64_t filled = calls - std::min(calls, ordinal * segment_records);
    const auto* end =
        reinterpret_cast<const char*>(records.data() + std::min(filled, records.size()));
    used = std::max<uint64_t>(used, end - bytes_.get());
  }
  return used > 0 ? used : size_;
}

std::optional<Header> peek_header(const fs::path& file) {
  std::error_code error;
  if (!fs::is_regular_file(file, error)) return std::nullopt;
  Header header{};
  std::ifstream stream(file, std::ios::binary);
  if (!stream.read(reinterpret_cast<char*>(&header), sizeof header) || header.magic != magic) {
    return std::nullopt;
  }
  return header;
}

std::vector<fs::path> list_traces(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code no_folder;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, no_folder)) {
    if (entry.path().extension() == ".trace") files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

void trim(const fs::path& file) {
  const uint64_t used = Reader(file).used_bytes();
  fs::resize_file(file, used);
}

}  // namespace llmbench::trace
