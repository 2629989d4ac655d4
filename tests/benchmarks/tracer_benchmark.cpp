// What the tracer adds to a call, on the calling thread. NCCL is a library that does nothing, so
// the difference between `untraced` and each other row is the tracer's.

#include <dlfcn.h>

#include <cstdlib>

#include <benchmark/benchmark.h>

#include "engine/abi/nccl.h"
#include "engine/device/nvtx.h"
#include "reports/trace/reader.h"
#include "tests/benchmarks/under_tracer.h"

namespace llmbench {
namespace {

using AllReduce = decltype(&ncclAllReduce);

template <int depth>
[[gnu::noinline]] void call_from_depth(AllReduce all_reduce, ncclComm_t comm) {
  if constexpr (depth > 1) {
    call_from_depth<depth - 1>(all_reduce, comm);
  } else {
    all_reduce(nullptr, nullptr, 4096, ncclBfloat16, ncclSum, comm, nullptr);
  }
}

// The null library gives plugin events only to a communicator of more than one rank.
ncclComm_t make_communicator(bool with_plugin) {
  ncclComm_t comm = nullptr;
  ncclCommInitRank(&comm, with_plugin ? 2 : 1, {}, 0);
  return comm;
}

AllReduce find(const char* symbol) {
  return reinterpret_cast<AllReduce>(dlsym(RTLD_DEFAULT, symbol));
}

size_t return_addresses_of_last_call() {
  const trace::Reader trace(trace::list_traces(std::getenv("LLMBENCH_TRACE_DIR")).at(0));
  trace::DefinitionId site = 0;
  trace.for_each_record(0, [&](const trace::Record& record) { site = record.site; });
  return trace.site(site).size();
}

void measure(benchmark::State& state, AllReduce all_reduce, bool with_plugin,
             uint64_t warm_up_calls) {
  ncclComm_t comm = make_communicator(with_plugin);
  const engine::NvtxRange range("layer");
  for (uint64_t call = 0; call < warm_up_calls; ++call) call_from_depth<4>(all_reduce, comm);
  for ([[maybe_unused]] auto iteration : state) call_from_depth<4>(all_reduce, comm);
  if (all_reduce != find("pncclAllReduce")) {
    state.counters["return_addresses"] = static_cast<double>(return_addresses_of_last_call());
  }
}

void register_benchmarks() {
  constexpr uint64_t lap = trace::segment_records;
  // First, while no page of the ring has been touched.
  benchmark::RegisterBenchmark("first_lap", measure, ncclAllReduce, true, 0)->Iterations(lap);
  for (auto* steady :
       {benchmark::RegisterBenchmark("untraced", measure, find("pncclAllReduce"), false, lap),
        benchmark::RegisterBenchmark("linked", measure, ncclAllReduce, false, lap),
        benchmark::RegisterBenchmark("linked_with_plugin", measure, ncclAllReduce, true, lap),
        benchmark::RegisterBenchmark("dlsym_with_plugin", measure, find("ncclAllReduce"), true,
                                     lap)}) {
    steady->Repetitions(5)->ReportAggregatesOnly();
  }
}

}  // namespace
}  // namespace llmbench

int main(int argc, char** argv) {
  llmbench::test::continue_under_tracer(argc, argv);
  benchmark::Initialize(&argc, argv);
  llmbench::register_benchmarks();
  benchmark::RunSpecifiedBenchmarks();
}
