
#include <csignal>
#include <cstring>
#include <fstream>
#include <iterator>
#include <random>
#include <set>
#include <sstream>

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "harness/run/launch.h"
#include "reports/diagnose/diagnose.h"
#include "reports/model/wording.h"
#include "reports/readers/inputs.h"
#include "reports/readers/traces.h"
#include "reports/trace/reader.h"
#include "tests/support/process.h"
#include "tests/support/sanitizer.h"

namespace llmbench::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using trace::Op;
using trace::Record;

const fs::path programs = build_dir / "tests" / "tracer";
const std::string job = programs / "nccl_job";
const std::string tracer = library_dir / "libllmbench_tracer.so";

std::vector<Record> records_of(const trace::Reader& trace, uint32_t lane = 0) {
  std::vector<Record> records;
  trace.for_each_record(lane, [&](const Record& record) { records.push_back(record); });
  return records;
}

int line_marked(const std::string& name) {
  const std::string source = read_file(LLMBENCH_SOURCE_DIR "/tests/tracer/programs/nccl_job.cpp");
  const std::string before = source.substr(0, source.find("// site: " + name + "\n"));
  return 1 + static_cast<int>(std::ranges::count(before, '\n'));
}

class Tracer : public testing::Test {
 protected:
  Process::Environment traced(Process::Environment environment = {}, bool keep_all = false) const {
    harness::add_tracer(environment, {llmbench_program, library_dir}, folder.path(), {keep_all});
    return environment;
  }

  void run(const std::vector<std::string>& argv, const Process::Environment& environment) const {
    const Finished result = run_program(argv, environment);
    ASSERT_EQ(std::pair(result.code, result.err), std::pair(0, std::string()));
  }

  reports::Evidence evidence() const { return reports::read_evidence({&folder.path(), 1}); }
  trace::Reader only_trace() const {
    return trace::Reader(trace::list_traces(folder.path()).at(0));
  }

  TempDir folder;
};

TEST_F(Tracer, RecordsEachCallOnceWithItsArguments) {
  run({job, "tour"}, traced());
  const reports::Evidence seen = evidence();
  ASSERT_EQ(seen.ranks.size(), 2);
  std::vector<std::string> calls;
  for (const reports::Call& call : seen.ranks.at(1).calls) {
    if (!trace::moves_data(call.signature.op)) continue;
    calls.push_back(fmt::format("comm {} #{} {} in {}{}{}", call.communicator, call.seq,
                                describe_call(call.signature), seen.ranges.at(call.range),
                                call.group != 0 ? ", grouped" : "",
                                call.progress == reports::Progress::finished ? ", finished" : ""));
  }
  EXPECT_THAT(calls, ElementsAre("comm 0 #1 Reduce (3 × bf16, max, root 1) in inner, finished",
                                 "comm 0 #2 Broadcast (5 × int64, root 1) in tour, finished",
                                 "comm 0 #3 Broadcast (5 × int64, root 1) in tour, finished",
                                 "comm 0 #0 AllReduce (f32, sum) in tour",
                                 "comm 0 #0 Broadcast (1 × int8, root 9) in tour",
                                 "comm 0 #1 Send (2 × int32, to 0) in tour, grouped, finished",
                                 "comm 0 #1 Recv (2 × int32, from 0) in tour, grouped, finished",
                                 "comm 1 #1 AllReduce (4 × f32, sum) in tour, finished",
                                 "comm 0 #4 AllReduce (6 × f32, sum) in tour, finished"));
  EXPECT_EQ(seen.communicators.at(1).members.at(0).rank, 1) << "the split reversed the ranks";
  EXPECT_EQ(diagnose(seen).verdict, reports::Verdict::pass);
}

TEST_F(Tracer, RecordsResultsStreamsAndOrderedTimes) {
  const int64_t before_ns = std::chrono::steady_clock::now().time_since_epoch().count();
  run({job, "tour"}, traced());
  const int64_t after_ns = std::chrono::steady_clock::now().time_since_epoch().count();
  const trace::Reader trace = only_trace();
  int numbered = 0;
  for (const Record& record : records_of(trace)) {
    if (trace::moves_data(record.op)) {
      EXPECT_EQ(record.result, record.peer == 9 ? 4 : 0);
    }
    if (record.seq == 0) continue;
    ++numbered;
    EXPECT_NE(record.stream, 0);
    EXPECT_TRUE(std::ranges::is_sorted(std::array{before_ns, trace.monotonic_ns(record.called),
                                                  trace.monotonic_ns(record.started),
                                                  trace.monotonic_ns(record.finished), after_ns}));
  }
  EXPECT_EQ(numbered, 7);
}

TEST_F(Tracer, FinishedCallsHaveDurations) {
  run({job, "healthy"}, traced());
  const reports::Evidence seen = evidence();
  for (const reports::Call& call : seen.ranks.at(0).calls)
    EXPECT_EQ(call.duration_ns > 0, call.seq > 0);
}

TEST_F(Tracer, AFreeNamesTheBufferOfItsAllocation) {
  run({job, "memory"}, traced());
  std::vector<reports::Call> calls = evidence().ranks.at(0).calls;
  std::erase_if(calls, [](const reports::Call& call) { return call.object == 0; });
  ASSERT_EQ(calls.size(), 3);
  EXPECT_EQ(calls[2].signature.op, Op::mem_free);
  EXPECT_EQ(calls[2].object, calls[0].object);
  EXPECT_NE(calls[1].object, calls[0].object);
}

TEST_F(Tracer, ShowsEachThreadsOpenRangeWhileItIsStuck) {
  const Process stuck({job, "stay-in-ranges"}, traced());
  EXPECT_TRUE(eventually([&] {
    if (trace::list_traces(folder.path()).empty()) return false;
    std::multiset<std::string> names;
    for (const auto& [number, rank] : evidence().ranks) {
      for (const reports::OpenRange& range : rank.open_ranges) names.insert(range.name);
    }
    return names == std::multiset<std::string>{"kernel", "outer"};
  }));
}

TEST_F(Tracer, FollowsTheStackThroughInlinedAndVariableFrames) {
  run({job, "tour"}, traced());
  const reports::Evidence seen = evidence();
  int checked = 0;
  for (const reports::Call& call : seen.ranks.at(0).calls) {
    if (call.signature.op != Op::broadcast || call.seq == 0) continue;
    ++checked;
    const reports::Stack& stack = seen.sites.at(call.site);
    size_t depth = 0;
    for (const std::string name : {"innermost", "variable_frame", "inlined", "outermost"}) {
      EXPECT_EQ(describe_frame(stack.at(depth++)),
                fmt::format("{}, nccl_job.cpp:{}", name, line_marked(name)));
    }
    EXPECT_EQ(stack.at(depth).function, "tour");
  }
  EXPECT_EQ(checked, 2);
}

TEST_F(Tracer, TellsApartTheRanksOfOneThread) {
  run({job, "one-thread"}, traced());
  const reports::Report report = diagnose(evidence());
  ASSERT_EQ(report.ranks.size(), 3);
  for (const reports::RankSummary& rank : report.ranks) EXPECT_EQ(rank.collectives, 1);
  EXPECT_EQ(report.verdict, reports::Verdict::pass);
}

TEST_F(Tracer, ARanksLaterCommunicatorsStayInItsLane) {
  run({job, "late-threads"}, traced());
  const reports::Evidence seen = evidence();
  ASSERT_EQ(seen.ranks.size(), 3);
  for (const auto& [local, member] : seen.communicators.at(1).members)
    EXPECT_EQ(member.rank, local);
}

TEST_F(Tracer, TheRingKeepsTheLastCallsOfEachRank) {
  run({job, "many", "300000"}, traced());
  for (const auto& [number, rank] : evidence().ranks) {
    EXPECT_EQ(rank.collectives, 300'000);
    EXPECT_EQ(rank.calls.size(), 262'144);
    EXPECT_EQ(rank.calls.end()[-2].seq, 300'000);
  }
  EXPECT_EQ(only_trace().header().lane_count, 2);
}

TEST_F(Tracer, ARingThatRanOnWhileItWasCopiedIsNotDamaged) {
  run({job, "many", "300000"}, traced());
  trace::Header earlier = only_trace().header();
  earlier.lanes[0].calls -= 1000;
  std::fstream(only_trace().path()).write(reinterpret_cast<const char*>(&earlier), sizeof earlier);
  EXPECT_EQ(records_of(only_trace(), 0).size(), 262'144 - 1000);
  EXPECT_FALSE(evidence().damaged);
}

TEST_F(Tracer, CanKeepEveryCall) {
  run({job, "many", "300000"}, traced({}, true));
  trace::trim(only_trace().path());
  for (const uint32_t lane : {0, 1}) {
    uint64_t next = 1;
    for (const Record& record : records_of(only_trace(), lane)) next += record.seq == next ? 1 : 0;
    EXPECT_EQ(next, 300'001);
  }
}

TEST_F(Tracer, ARunningHashOutlastsTheRing) {
  run({job, "overwritten-mismatch"}, traced({{"HOSTCCL_ON_MISMATCH", "corrupt"}}));
  const reports::Report report = diagnose(evidence());
  ASSERT_EQ(report.findings.size(), 1);
  EXPECT_THAT(report.findings[0].culprits, ElementsAre(1));
  EXPECT_THAT(report.findings[0].advice, HasSubstr("keep: all"));
}

// What `until-killed` passes as its call number `stamp`.
testing::AssertionResult is_whole(const Record& record) {
  const uint64_t number = record.stamp / 2;
  const bool whole = record.stamp % 2 == 1
                         ? record.op == Op::comm_destroy && record.count == 0 && record.stream == 0
                         : record.op == Op::reduce && record.count == number &&
                               record.stream == ~number && record.type == number % 10 &&
                               record.reduction == number % 5 &&
                               record.peer == static_cast<int>(number % 1000);
  return whole ? testing::AssertionSuccess()
               : testing::AssertionFailure() << "torn: " << record.stamp;
}

TEST_F(Tracer, SigkillLosesNoCallAndTearsNone) {
  std::mt19937 random(4);
  for (int trial = 0; trial < 40; ++trial) {
    const TempDir scratch;
    const fs::path counter = scratch.write("counter", std::string(8, '\0'));
    const auto calls_made = [&] {
      uint64_t made = 0;
      std::memcpy(&made, read_file(counter).data(), sizeof made);
      return made;
    };
    Process rank({job, "until-killed", counter}, traced({}, trial % 4 == 3));
    const uint64_t goal = 1 + random() % 400'000;
    ASSERT_TRUE(eventually([&] { return calls_made() >= goal; }));
    if (trial % 4 == 0) {  // and read while the ring is being overwritten
      for (const Record& record : records_of(only_trace())) ASSERT_TRUE(is_whole(record));
    }
    rank.signal(SIGKILL);
    rank.wait();

    const std::vector<Record> records = records_of(only_trace());
    ASSERT_THAT(records.back().stamp - calls_made(), testing::AnyOf(0, 1));
    ASSERT_GE(records.size(),
              trial % 4 == 3 ? calls_made() : std::min<uint64_t>(calls_made(), 250'000));
    ASSERT_EQ(records.back().stamp - records.front().stamp + 1, records.size());
    for (const Record& record : records) ASSERT_TRUE(is_whole(record));
    fs::remove(only_trace().path());
  }
}

TEST_F(Tracer, ARecordCaughtHalfWrittenIsNotACall) {
  run({job, "healthy"}, traced());
  const size_t count = records_of(only_trace()).size();
  std::fstream file(only_trace().path(), std::ios::in | std::ios::out | std::ios::binary);
  file.seekp(static_cast<std::streamoff>(trace::segments_offset + trace::segment_header_bytes +
                                         (count - 1) * sizeof(Record)));
  file << std::string(sizeof(Record::stamp), '\0') << std::flush;
  EXPECT_EQ(records_of(only_trace()).size(), count - 1);
}

TEST_F(Tracer, ADamagedTraceNeverCrashesTheReader) {
  run({job, "tour"}, traced());
  const fs::path path = only_trace().path();
  trace::trim(path);
  const std::array<size_t, 3> regions{12, trace::definitions_offset,
                                      trace::segments_offset + trace::segment_header_bytes};
  std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
  std::mt19937 random(9);
  for (int trial = 0; trial < 300; ++trial) {
    const auto offset = static_cast<std::streamoff>(regions.at(trial % 3) +
                                                    random() % (trial % 3 == 0 ? 320 : 1600));
    const auto original = static_cast<char>(file.seekg(offset).get());
    file.seekp(offset).put(static_cast<char>(random())).flush();
    EXPECT_NO_THROW(diagnose(evidence())) << "at offset " << offset;
    file.seekp(offset).put(original).flush();
  }
  fs::resize_file(path, trace::segments_offset + trace::segment_header_bytes + 200);
  EXPECT_EQ(diagnose(evidence()).verdict, reports::Verdict::inconclusive);

  file.seekp(offsetof(trace::Header, version)).put(2).flush();
  EXPECT_THAT([&] { evidence(); },
              testing::ThrowsMessage<std::runtime_error>(HasSubstr("format version 2")));
}

TEST_F(Tracer, ForkAndExecEachStartATraceOfTheirOwn) {
  run({job, "fork-and-exec"}, traced());
  std::vector<std::vector<Op>> by_file;
  for (const fs::path& file : trace::list_traces(folder.path())) {
    by_file.emplace_back();
    for (const Record& record : records_of(trace::Reader(file)))
      by_file.back().push_back(record.op);
  }
  EXPECT_THAT(by_file, testing::UnorderedElementsAre(ElementsAre(Op::get_version, Op::get_version),
                                                     ElementsAre(Op::mem_free),
                                                     ElementsAre(Op::comm_abort)));
}

TEST_F(Tracer, AnUnrulyProgramSeesNoDifference) {
  for (const char* mode : {"threads", "forks", "signals", "descriptors"}) {
    const std::vector<std::string> argv{programs / "unruly_job", mode};
    const Finished plain = run_program(argv);
    ASSERT_THAT(plain.out, testing::EndsWith("\n0 calls changed errno\n"));
    for (const bool keep_all : {false, true}) {
      SCOPED_TRACE(fmt::format("{}, keep_all {}", mode, keep_all));
      const Finished result = run_program(argv, traced({}, keep_all));
      EXPECT_EQ(std::tuple(result.code, result.out, result.err), std::tuple(0, plain.out, ""));
      uint64_t calls = 0;
      for (const fs::path& file : trace::list_traces(folder.path())) {
        calls += records_of(trace::Reader(file)).size();
        fs::remove(file);
      }
      EXPECT_GT(calls, 0);
      EXPECT_TRUE(mode != std::string_view("threads") || calls == 12'000) << calls;
    }
  }
}

TEST_F(Tracer, TheLoaderAnswersAsItWouldWithoutIt) {
  std::vector<std::string> argv{programs / "loader_job", programs / "libprivate_user.so"};
  // A second NCCL, if a plain program can load it.
  if (!is_sanitized) argv.push_back(programs / "libhostccl_user.so");
  const std::string other = programs / "libother_preload.so";
  const Finished plain = run_program(argv, {{"LD_PRELOAD", other}});
  EXPECT_THAT(plain.out, HasSubstr("page size 4097\ndefault scope: found 0, error 1\n"));
  EXPECT_THAT(plain.out,
              HasSubstr("version_by_linking 7\nversion_by_default_scope 7\nfinds_itself 1\n"));

  Process::Environment environment = traced({{"LD_PRELOAD", other}});
  EXPECT_EQ(run_program(argv, environment).out, plain.out);
  EXPECT_EQ(records_of(only_trace()).size(), 3 * (argv.size() - 1));
  environment["LD_PRELOAD"] = tracer + ":" + other;
  EXPECT_EQ(run_program(argv, environment).out, plain.out);
}

TEST_F(Tracer, WhenItCannotWorkItSaysSoOnceAndTheProgramRunsOn) {
  Process::Environment nowhere = traced();
  nowhere["LLMBENCH_TRACE_DIR"] = folder / "absent";
  for (const auto& [result, cause] :
       {std::pair{run_program({job, "tour"}, nowhere), "No such file"},
        {run_program({"prlimit", "--fsize=4000000", job, "one-thread"}, traced()),
         "File too large"}}) {
    EXPECT_THAT(result.err, HasSubstr(cause));
    EXPECT_EQ(std::ranges::count(result.err, '\n'), 1);
  }
  EXPECT_EQ(run_program({job, "tour"}, nowhere).code, 0);
  EXPECT_TRUE(fs::is_empty(folder.path()));
}

TEST_F(Tracer, AProgramThatMakesNoCallLeavesNothing) {
  run({"true"}, traced());
  EXPECT_TRUE(fs::is_empty(folder.path()));
  reports::Evidence seen;
  reports::read_traces({}, seen);
  EXPECT_THAT(seen.why_no_calls, ElementsAre(HasSubstr("No Python"), HasSubstr("No NCCL")));
}

// A stack of Python frames, or of native ones where a file is followed by " in MODULE".
reports::Stack stack_of(const std::vector<std::string>& places) {
  reports::Stack stack;
  for (const std::string& place : places) {
    const size_t in = place.find(" in ");
    stack.push_back(
        {"f", place.substr(0, in), 1, in != std::string::npos ? place.substr(in + 4) : ""});
  }
  return stack;
}

TEST(OwnFrame, SkipsRuntimesAndWrappers) {
  const std::string python = "/opt/env/lib/python3.10/";
  const std::string packages = python + "site-packages/";
  const std::string torch = packages + "torch/distributed/distributed_c10d.py";
  const std::vector<std::pair<std::vector<std::string>, size_t>> cases{
      {{torch, packages + "fairscale/nn/model_parallel/layers.py", "/src/llama/model.py"}, 2},
      {{torch, packages + "deepspeed/comm/comm.py", packages + "peft/lora.py", "chat.py"}, 3},
      {{torch, "/src/Megatron-LM/megatron/core/tensor_parallel/mappings.py", "/src/gpt.py"}, 2},
      {{torch, packages + "vllm/distributed/parallel_state.py",
        packages + "vllm/model_executor/layers/linear.py", "/src/offline.py"},
       2},
      {{torch, packages + "some_engine/worker.py", python + "threading.py", "<string>",
        "/opt/env/bin/serve"},
       1},
      {{python + "logging/__init__.py", "<frozen runpy>", "/home/torch/app.py"}, 2},
      {{"../sysdeps/read.c in /lib/libc.so.6", "/usr/include/c++/12/mutex in /bin/app",
        "app.cpp in /bin/app"},
       2},
  };
  for (const auto& [places, expected] : cases) {
    const reports::Stack stack = stack_of(places);
    EXPECT_EQ(own_frame(stack), &stack[expected]) << places[expected];
    EXPECT_EQ(call_site(stack, Op::all_reduce), &stack[expected]) << places[expected];
  }
  const reports::Stack foreign = stack_of({torch, python + "threading.py"});
  EXPECT_EQ(own_frame(foreign), nullptr);
  EXPECT_EQ(call_site(foreign, Op::all_reduce), foreign.data());
}

TEST_F(Tracer, NeedsOnlyGlibc231AndExportsOnlyWhatItInterposes) {
  std::istringstream headers(run_program({"objdump", "-p", tracer}).out);
  std::vector<std::string> needed;
  for (std::string word; headers >> word;) {
    if (word == "NEEDED") headers >> needed.emplace_back();
    if (word.starts_with("GLIBC_2.")) {
      EXPECT_LE(std::stoi(word.substr(8)), 31) << word;
    }
  }
  EXPECT_THAT(needed, testing::UnorderedElementsAre("libc.so.6", "libdl.so.2", "libpthread.so.0"));

  std::vector<std::string> expected(trace::op_symbols.begin(), trace::op_symbols.end());
  expected.insert(expected.end(), {"dlclose", "dlsym", "InitializeInjectionNvtx2",
                                   "ncclProfiler_v4", "ncclProfiler_v5"});
  expected.insert(expected.end(),
                  {"InitializeInjection", "cuptiSubscribe", "cuptiSubscribe_v2",
                   "cuptiActivityRegisterCallbacks", "cuptiActivityRegisterTimestampCallback"});
  std::istringstream listing(
      run_program({"nm", "-D", "--defined-only", "--just-symbols", tracer}).out);
  std::vector symbols(std::istream_iterator<std::string>(listing), {});
  std::erase_if(symbols,
                [](const std::string& name) { return name.starts_with("llmbench_hook_"); });
  EXPECT_THAT(symbols, testing::UnorderedElementsAreArray(expected));
}

}  // namespace
}  // namespace llmbench::test
