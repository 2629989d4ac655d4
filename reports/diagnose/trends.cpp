#include "reports/diagnose/trends.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "reports/diagnose/growth.h"
#include "reports/diagnose/holdings.h"

namespace llmbench::reports {
namespace {

// In the order of Resource.
constexpr std::array<ResourceTraits, 8> all_traits{{
    {"anonymous memory", true, 2 * mebibyte, "the container's memory",
     "look for what outlives its request, with a heap profiler such as heaptrack or memray. If it "
     "is a cache with a bound, a longer run will show it level off."},
    {"descriptor", false, 8, "`ulimit -n`",
     "list /proc/PID/fd under load to see which files or sockets are never closed."},
    {"thread", false, 8, "the container's pids.max",
     "take `llmbench snapshot --pid PID` under load to see what the threads that pile up wait "
     "for."},
    {"NCCL memory", true, 1, "the GPU's memory",
     "pair that call with ncclMemFree, or allocate once and reuse it."},
    {"communicator", false, 4, "",
     "create the communicator once and reuse it, or destroy it when its request ends."},
    {"KV block", false, 8, "the KV cache",
     "look for a way for a request to end, such as a cancellation or an error, that does not free "
     "its blocks."},
    {"/dev/shm", true, 32 * kibibyte, "/dev/shm",
     "list /dev/shm, and look for it in /proc/PID/maps, to see which segments are never released."},
    {"output", true, 0, "the pipe",
     "have the reader go on reading, or send the output to a file or to /dev/null."},
}};

// All of a process's, as NVML sees it. PyTorch takes it 20 MiB or more at a time.
constexpr ResourceTraits sampled_gpu_memory{
    "GPU memory", true, 48 * mebibyte, "the GPU's memory",
    "look for tensors that outlive their request, as with "
    "torch.cuda.memory._snapshot(). If it is an "
    "allocator's cache, a longer run will show it level off."};

// The teardown that follows the capture frees everything, leaked or not.
std::span<const Reading> until_capture(const Run& run, const LoadHistory& load,
                                       std::span<const Reading> readings) {
  if (!run.capture) return readings;
  auto end = std::ranges::upper_bound(readings, run.capture->time_ns, {}, &Reading::time_ns);
  const bool lacks_idle_reading = end == readings.begin() || end[-1].time_ns < load.ended_ns();
  if (lacks_idle_reading && !load.is_counted() && end != readings.end()) ++end;
  return {readings.begin(), end};
}

Trend make_trend(const ResourceSeries& series, const LoadHistory& load,
                 std::span<const Reading> readings, double per_request) {
  const auto during = std::ranges::lower_bound(readings, load.started_ns(), {}, &Reading::time_ns);
  const Reading& first = during == readings.begin() ? *during : during[-1];
  Trend trend{
      series,     per_request, first.amount, readings.back().amount, load.served_at(first.time_ns),
      load.last()};
  trend.series.readings.clear();
  if (series.limit) trend.room = std::max(0.0, *series.limit - trend.last_amount);
  return trend;
}

std::optional<Trend> trend_of_pipe(const ResourceSeries& series, const LoadHistory& load,
                                   std::span<const Reading> readings) {
  const std::optional<Filling> filling = pipe_filling(load, readings);
  if (!filling) return std::nullopt;
  Trend trend = make_trend(series, load, readings, filling->per_request);
  if (!series.limit) return trend;
  if (filling->batch_bytes > 0) {
    // It is the first batch not to fit that blocks.
    const double batches = std::floor(*series.limit / filling->batch_bytes) + 1;
    const double written =
        filling->per_request * static_cast<double>(trend.last_request - trend.first_request);
    trend.room = batches * filling->batch_bytes - trend.first_amount - written;
  } else {
    // A write that does not fit in the rest of a page starts a new one.
    constexpr double page = 4096;
    const double line = std::clamp(std::round(filling->per_request), 1.0, page);
    trend.room = *series.limit / page * std::floor(page / line) * line - trend.last_amount;
  }
  trend.room = std::max(0.0, *trend.room);
  return trend;
}

double least_growth_of(const ResourceSeries& series, const LoadHistory& load,
                       std::span<const Reading> readings) {
  // Under real traffic, clients and the sizes of requests come and go unseen.
  const double strictness = load.is_counted() ? 4 : 1;
  if (series.is_share) return strictness * 0.002;
  const double least = strictness * traits_of(series).least_growth;
  // It must be more than connections could account for.
  double connections = 0;
  double late_connections = 0;
  for (const LoadHistory::Stretch& stretch : load.stretches()) {
    connections = std::max(connections, static_cast<double>(stretch.in_flight));
    late_connections = std::max(late_connections, static_cast<double>(stretch.late_connections));
  }
  if (series.resource == Resource::fds || series.resource == Resource::threads)
    return least + connections;
  if (series.resource != Resource::rss) return least;
  if (load.is_counted()) return std::max(2 * least, readings.back().amount / 20);
  // Allocators drift in proportion to the heap, and most in the first few hundred requests.
  const auto requests = static_cast<double>(std::max<int64_t>(1, load.last() - load.first()));
  return std::max(least, readings.front().amount / 200) * std::max(1.0, 200 / requests) +
         late_connections * mebibyte;
}

// Requests whose contexts grow hold ever more blocks too, but only while they run.
bool holds_blocks_when_idle(const Run& run, const LoadHistory& load, double share) {
  const auto is_idle = [](const ServerReading& reading) { return reading.running == 0; };
  const auto idle =
      std::ranges::find_if(run.server_readings.rbegin(), run.server_readings.rend(), is_idle);
  return idle != run.server_readings.rend() && idle->time_ns > load.started_ns() &&
         idle->kv_cache_usage >= share / 2;
}

std::optional<Trend> trend_of(const ResourceSeries& series, const Run& run,
                              const LoadHistory& load) {
  std::span<const Reading> readings = until_capture(run, load, series.readings);
  if (readings.empty()) return std::nullopt;
  if (series.resource == Resource::pipe) return trend_of_pipe(series, load, readings);

  if (series.resource == Resource::kv_blocks && load.is_counted() &&
      !holds_blocks_when_idle(run, load, readings.back().amount / series.limit.value_or(1)))
    return std::nullopt;

  // What has run out cannot go on growing, so it is judged up to then.
  std::optional<LoadHistory> until_full;
  if (series.limit && readings.back().amount >= 0.9 * *series.limit) {
    const auto full = std::ranges::find_if(
        readings, [&](const Reading& reading) { return reading.amount >= 0.98 * *series.limit; });
    if (full != readings.end()) {
      readings = {readings.begin(), full + 1};
      until_full.emplace(run, load.started_ns(), full->time_ns);
    }
  }
  const LoadHistory& judged = until_full ? *until_full : load;
  const std::optional<double> growth =
      steady_growth(judged, readings, least_growth_of(series, judged, readings));
  if (!growth) return std::nullopt;
  return make_trend(series, judged, readings, *growth);
}

// What NCCL leaks is a part of what NVML sees. The trace knows the line, and NVML the limit.
void absorb_sampled_memory(Trend& traced, std::vector<Trend>& trends) {
  const auto sampled = std::ranges::find_if(trends, [&](const Trend& trend) {
    return trend.series.gpu && !trend.rank &&
           (!trend.series.pid || trend.series.pid == traced.series.pid);
  });
  if (sampled == trends.end()) return;
  traced.series.limit = sampled->series.limit;
  if (sampled->room) traced.room = *sampled->room * traced.per_request / sampled->per_request;
  trends.erase(sampled);
}

// A part that counted requests on this one's machine, and so by its clock.
const Run* run_with_requests(const Evidence& evidence, int part) {
  if (evidence.under_load()) return part == 0 ? &*evidence.run : nullptr;
  const Run& own = evidence.run_of(part);
  if (!own.requests.empty() || !own.server_readings.empty()) return &own;
  for (int other = 0; other < evidence.part_count(); ++other) {
    const Run& run = evidence.run_of(other);
    if (run.manifest.host == own.manifest.host && !run.server_readings.empty()) return &run;
  }
  return nullptr;
}

std::vector<Trend> trends_in(const Evidence& evidence, int part, const Run& run) {
  const LoadHistory load(run);
  std::vector<Trend> trends;
  for (const ResourceSeries& series : evidence.resources_of(part).series) {
    if (auto trend = trend_of(series, run, load)) trends.push_back(std::move(*trend));
  }
  for (const auto& [number, rank] : evidence.ranks) {
    if (rank.host != run.manifest.host) continue;  // its clock is not that of the requests
    if (rank.part != part && !evidence.under_load()) continue;
    for (const Resource resource : {Resource::communicators, Resource::gpu_memory}) {
      Holdings holdings = holdings_of(evidence, rank, resource, load.started_ns());
      if (holdings.readings.empty()) continue;
      const ResourceSeries series{
          .resource = resource, .pid = rank.pid, .readings = std::move(holdings.readings)};
      auto trend = trend_of(
          series, run, rank.has_lost_calls ? LoadHistory(run, rank.calls.front().called_ns) : load);
      if (!trend) continue;
      trend->rank = number;
      trend->allocation = holdings.chief_allocation;
      if (resource == Resource::gpu_memory) absorb_sampled_memory(*trend, trends);
      trends.push_back(std::move(*trend));
    }
  }
  return trends;
}

}  // namespace

const ResourceTraits& traits_of(const ResourceSeries& series) {
  return series.gpu ? sampled_gpu_memory : all_traits.at(static_cast<size_t>(series.resource));
}

std::vector<Trend> find_trends(const Evidence& evidence) {
  std::vector<Trend> trends;
  for (int part = 0; part < evidence.part_count(); ++part) {
    const Run* run = run_with_requests(evidence, part);
    if (run == nullptr) continue;
    for (Trend& trend : trends_in(evidence, part, *run)) {
      trend.part = part;
      // Several supervisors may have sampled what the whole job shares.
      const auto is_the_same = [&](const Trend& other) {
        return other.part != part && !other.series.pid && !trend.series.pid &&
               other.series.resource == trend.series.resource;
      };
      if (std::ranges::none_of(trends, is_the_same)) trends.push_back(std::move(trend));
    }
  }
  std::ranges::stable_sort(trends, std::greater{}, &Trend::per_request);
  return trends;
}

}  // namespace llmbench::reports
