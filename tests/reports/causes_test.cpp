// What a stuck rank is doing, and whether it is only idle.
#include "tests/reports/stuck_jobs.h"

namespace llmbench::test {
namespace {

using namespace reports;
using testing::Contains;
using testing::HasSubstr;
using trace::Op;
using Kind = Descriptor::Kind;
using Ranks = JobBuilder::Ranks;

TEST(Cause, IsWhatTheCulpritsThreadIsBlockedIn) {
  for (const auto& [thread, cause] :
       {std::pair{reading_stdin(), "stdin_read"},
        {writing_to_pipe(5), "pipe_full"},
        {blocked(Waiting::for_futex), "lock_wait"},
        {blocked(Waiting::for_file_lock), "lock_wait"},
        {blocked(Waiting::to_read, {{.fd = 9, .kind = Kind::socket}}), "socket_wait"},
        {blocked(Waiting::for_time), "sleep"},
        {spinning(), "busy_loop"},
        {blocked(Waiting::to_read, {{.fd = 9, .kind = Kind::file}}), "none"}}) {
    JobBuilder job = missing_rank_1();
    job.process(1).threads = {thread};
    EXPECT_THAT(cause_of(job), is("missing_rank", {1}));
    EXPECT_EQ(cause_kind(job), cause);
    EXPECT_THAT(job.finding().summary, HasSubstr("in serve, server.py:61"));
  }
}

TEST(Cause, ComesFromTheThreadThatMakesTheCalls) {
  JobBuilder job = missing_rank_1();
  job.evidence.ranks[1].calls.back().thread = 555;
  job.process(1).threads = {reading_stdin(), blocked(Waiting::for_time)};
  job.process(1).threads[1].tid = 555;
  EXPECT_EQ(cause_kind(job), "sleep");
}

TEST(Cause, IsFollowedThroughALockOrAChildToAFullPipe) {
  JobBuilder job = missing_rank_1();
  job.process(1).threads = {blocked(Waiting::for_futex), writing_to_pipe(2)};
  EXPECT_EQ(cause_kind(job), "pipe_full");

  job.process(1).threads = {blocked(Waiting::for_child)};
  job.evidence.snapshot->processes.push_back(
      {.pid = 900, .parent_pid = 101, .name = "nvcc", .threads = {writing_to_pipe(1)}});
  EXPECT_EQ(job.finding().cause->pid, 900);
  EXPECT_THAT(cause_of(job), is("missing_rank", {1}));
}

TEST(Cause, NamesTheRankThatHoldsAFilesLock) {
  JobBuilder job = missing_rank_1();
  job.process(1).threads = {blocked(Waiting::for_file_lock, {{.target = "/ckpt.lock"}})};
  job.process(1).threads[0].call->lock_holder = 102;
  EXPECT_THAT(job.finding().summary,
              HasSubstr("in serve, server.py:61 for a lock on /ckpt.lock that pid 102 holds"));
  EXPECT_THAT(job.finding().evidence, Contains("Pid 102 is rank 2."));
}

TEST(Cause, MentionsAThreadThatDiedBeforeTheRankRanOutOfWork) {
  JobBuilder job = missing_rank_1();
  job.process(1).threads = {blocked(Waiting::for_futex)};
  job.evidence.ranks[1].exceptions = {raised_at(-1, std::nullopt)};
  job.evidence.ranks[1].exceptions[0].thread = 7;
  EXPECT_EQ(cause_kind(job), "lock_wait");
  EXPECT_THAT(job.finding().evidence, Contains(HasSubstr("thread of rank 1 raised TypeError")));
  job.evidence.ranks[1].exceptions[0].handler = in_serve;
  EXPECT_THAT(job.finding().evidence, Not(Contains(HasSubstr("TypeError"))));
}

TEST(Cause, AStoppedRankIsBlamedWhereverItFroze) {
  for (const Progress progress : {Progress::enqueued, Progress::started}) {
    JobBuilder job = missing_rank_1();
    job.call({1}, all_reduce(), {progress});
    job.process(1).stopped = true;
    EXPECT_THAT(cause_of(job), is("missing_rank", {1}));
    EXPECT_EQ(cause_kind(job), "stopped");
  }
  JobBuilder idle = between_steps("trace");
  idle.process(2).stopped = true;
  EXPECT_THAT(cause_of(idle), is("host_stall", {2}));
}

TEST(Cause, ARankThatLoadsOrCompilesIsSlowAndNotStuck) {
  JobBuilder job = missing_rank_1();
  job.process(1).threads = {spinning()};
  job.evidence.snapshot->processes.push_back({.pid = 900, .parent_pid = 101, .io_bytes = 80 << 20});
  EXPECT_THAT(cause_of(job), is("inconclusive"));
}

TEST(Cause, AHeartbeatOnAnotherThreadDoesNotExcuseARank) {
  JobBuilder job = missing_rank_1();
  job.evidence.run->manifest.stall_s = 10;
  job.now_ns += 10 * second;
  job.call(job.all, all_reduce(1), {.communicator = job.add_communicator(job.all)});
  for (auto& [number, rank] : job.evidence.ranks) rank.advancing = true;
  EXPECT_THAT(cause_of(job), is("pass")) << "the same thread has moved on";

  for (auto& [number, rank] : job.evidence.ranks) rank.calls.back().thread = 7;
  job.process(1).threads = {reading_stdin(), spinning(7)};
  EXPECT_THAT(cause_of(job), is("missing_rank", {1}));
  EXPECT_EQ(cause_kind(job), "stdin_read");
}

TEST(HostStall, AnIdleRootIsHealthyUnlessItsOutputIsBlocked) {
  JobBuilder job = between_steps("trace");
  for (const ThreadSnapshot& idle :
       {reading_stdin(), awaiting_requests(), spinning(), writing_to_pipe(8)}) {
    job.process(0).threads = {idle};
    EXPECT_THAT(cause_of(job), is("pass"));
  }
  job.process(0).threads = {awaiting_requests(), writing_to_pipe(1)};
  EXPECT_THAT(cause_of(job), is("host_stall", {0}));
  EXPECT_THAT(job.finding().evidence, Contains(HasSubstr("read by launcher.py (pid 7)")));
  job.process(0).threads[1].woke = true;
  EXPECT_THAT(cause_of(job), is("pass")) << "a pipe that is read slowly";
}

TEST(HostStall, UnderLoadARootThatAwaitsWorkIsNotTheCulprit) {
  JobBuilder job = between_steps("run");
  job.process(0).threads = {awaiting_requests()};
  EXPECT_THAT(cause_of(job), is("host_stall"));
  EXPECT_EQ(cause_kind(job), "none");
  job.process(0).threads = {blocked(Waiting::for_time)};
  EXPECT_THAT(cause_of(job), is("host_stall", {0}));
  EXPECT_EQ(cause_kind(job), "sleep");
}

TEST(HostStall, AThreadForEachHungRequestAtOneWaitIsNoIdlePool) {
  JobBuilder job(0);
  reports::Run& run = job.supervise("run", Ending::stalled);
  run.stages.resize(1);
  run.requests = {{.id = 1, .outcome = Outcome::hung}, {.id = 2, .outcome = Outcome::hung}};
  ThreadSnapshot handler = blocked(Waiting::for_futex);
  handler.python = {{"wait", "/usr/lib/python3.11/threading.py", 320},
                    {"post", "/app/server.py", 25}};
  job.process(0).threads = {awaiting_requests(), handler, handler};
  EXPECT_EQ(cause_kind(job), "lock_wait");
  job.process(0).threads.push_back(handler);
  EXPECT_EQ(cause_kind(job), "none");
}

TEST(Idleness, ARootMayHaveHeardFromItsWorkersFirst) {
  JobBuilder job(2);
  job.supervise("trace", Ending::stalled);
  job.call({1}, transfer(Op::send, 0))
      .call({0}, transfer(Op::recv, 1))
      .call({1}, broadcast(), stuck);
  EXPECT_THAT(cause_of(job), is("pass"));

  JobBuilder pipeline(2);
  pipeline.supervise("trace", Ending::stalled);
  pipeline.call({0}, transfer(Op::send, 1))
      .call({1}, transfer(Op::recv, 0))
      .call(job.all, broadcast(1));
  pipeline.call({0}, transfer(Op::send, 1))
      .call({1}, transfer(Op::recv, 0))
      .call({0}, broadcast(1), stuck);
  EXPECT_THAT(cause_of(pipeline), is("missing_rank", {1})) << "a last stage is no root";
}

TEST(Idleness, ABroadcastInTheMiddleOfAStepIsNoWaitForWork) {
  JobBuilder job(2);
  job.supervise("trace", Ending::stalled);
  for (int request = 0; request < 3; ++request) {
    job.now_ns += 5 * second;
    job.call(job.all, broadcast(), {.line = 10}).call(job.all, all_reduce(), {.line = 20});
    job.call(request < 2 ? job.all : Ranks{1}, broadcast(),
             {request < 2 ? Progress::finished : Progress::started, 0, 30});
  }
  EXPECT_THAT(cause_of(job), is("missing_rank", {0}));
}

TEST(Idleness, ABarrierStartsAStepOnlyWhileTheRootAwaitsInput) {
  JobBuilder job(2);
  job.supervise("trace", Ending::stalled);
  const Signature barrier{Op::barrier};
  job.call(job.all, barrier, {.line = 5})
      .call(job.all, broadcast(), {.line = 10})
      .call(job.all, all_reduce());
  job.call({1}, barrier, {.progress = Progress::started, .line = 5});
  job.process(0).threads = {awaiting_requests()};
  EXPECT_THAT(cause_of(job), is("pass"));
  job.process(0).threads = {blocked(Waiting::for_time)};
  EXPECT_THAT(cause_of(job), is("missing_rank", {0}));
}

TEST(Idleness, ARootThatWaitsForAWorkersAnswerIsNotIdle) {
  JobBuilder job(2);
  job.supervise("trace", Ending::stalled);
  job.call(job.all, broadcast()).call({1}, transfer(Op::send, 0)).call({0}, transfer(Op::recv, 1));
  job.call(job.all, broadcast()).call({0}, transfer(Op::recv, 1), stuck);
  EXPECT_THAT(cause_of(job), is("missing_rank", {1}));
}

TEST(Idleness, AnIdleReplicaIsNotBlamedForAHungOne) {
  JobBuilder job(4);
  job.supervise("trace", Ending::stalled);
  job.call({1}, broadcast(), {Progress::started, job.add_communicator({0, 1})});
  job.call({2}, all_reduce(), {Progress::started, job.add_communicator({2, 3})});
  EXPECT_THAT(cause_of(job), is("missing_rank", {3}));
}

TEST(Kernel, IsNamedByTheRangeOfTheThreadThatSpins) {
  JobBuilder job = missing_rank_1();
  job.call({1}, all_reduce(), {Progress::enqueued});
  job.evidence.ranks[1].open_ranges = {{7, "load_batch"}, {8, "top_k"}};
  EXPECT_EQ(job.finding().kernel, "") << "either might be it";
  job.process(1).threads.push_back(spinning(8));
  EXPECT_THAT(cause_of(job), is("kernel_stall", {1}));
  EXPECT_EQ(job.finding().kernel, "top_k");

  job.evidence.ranks[1].open_ranges[1].name = "cross_device_reduce_1stage";
  EXPECT_THAT(cause_of(job), is("kernel_stall")) << "it only waits for its peers";
}

TEST(Kernel, StuckOnEveryRankIsATie) {
  JobBuilder job(2);
  job.supervise("run", Ending::stalled);
  job.call(job.all, all_gather(), {Progress::enqueued});
  EXPECT_THAT(cause_of(job), is("kernel_stall"));
}

TEST(FirstRequest, WorkersThatLoopBackAreTheCulpritsWithNoHistory) {
  for (const int size : {2, 8}) {
    for (const int broadcasts : {1, 3}) {
      JobBuilder job(size);
      const Ranks workers(job.all.begin() + 1, job.all.end());
      for (int line = 0; line < broadcasts; ++line)
        job.call(job.all, broadcast(), {.line = 10 + line});
      job.call({0}, all_reduce(), stuck).call(workers, broadcast(), {.line = 10});
      EXPECT_THAT(cause_of(job), is("op_mismatch", workers));
    }
  }
}

TEST(FirstRequest, TheirLoopMayStartWithABarrier) {
  JobBuilder job(3);
  job.call(job.all, {Op::barrier}, {.line = 5}).call(job.all, broadcast(), {.line = 10});
  job.call({0}, all_reduce(), stuck).call({1, 2}, {Op::barrier}, {.line = 5});
  EXPECT_THAT(cause_of(job), is("op_mismatch", {1, 2}));
}

TEST(FirstRequest, ARootThatLeavesALoopOfBroadcastsIsTheCulpritUnlessTheWorkersRaised) {
  JobBuilder job(3);
  for (int beat = 0; beat < 5; ++beat, job.now_ns += second)
    job.call(job.all, broadcast(), {.line = 10});
  job.call({0}, all_reduce(), stuck).call({1, 2}, broadcast(), {.line = 10});
  EXPECT_THAT(cause_of(job), is("op_mismatch", {0}));

  for (const int rank : {1, 2}) job.evidence.ranks[rank].exceptions = {raised_at(job.now_ns - 1)};
  EXPECT_THAT(cause_of(job), is("op_mismatch", {1, 2}));
  EXPECT_EQ(cause_kind(job), "exception");
  EXPECT_THAT(job.finding().summary,
              HasSubstr("TypeError (\"no such argument\") in generate, model.py:33"));

  for (const int rank : {1, 2}) job.evidence.ranks[rank].exceptions.push_back(raised_at(second));
  EXPECT_THAT(cause_of(job), is("op_mismatch", {0})) << "they raise that all the time";
}

TEST(Untraced, StacksAloneShowARankOutsideTheCollective) {
  const auto inside = [](const char* collective) {
    ThreadSnapshot thread = blocked(Waiting::for_futex);
    thread.python = {{collective, "/env/site-packages/torch/distributed/distributed_c10d.py", 9},
                     in_serve};
    return thread;
  };
  JobBuilder job(2);
  job.supervise("snapshot", Ending::stalled);
  job.process(0).threads = {inside("all_reduce")};
  job.process(1).threads = {reading_stdin()};
  EXPECT_THAT(cause_of(job), is("missing_rank", {1}));
  EXPECT_EQ(cause_kind(job), "stdin_read");
  job.process(0).threads = {inside("broadcast")};
  EXPECT_THAT(cause_of(job), is("inconclusive")) << "that is how an idle worker waits";
}

TEST(Untraced, ARankThatSpinsInAnEnginesOwnAllReduceIsAVictim) {
  JobBuilder job = between_steps("run");
  job.call({0}, broadcast());
  for (auto& [number, rank] : job.evidence.ranks) {
    rank.calls.back().progress = Progress::finished;
    job.process(number).threads = {spinning()};
    job.process(number).threads[0].python = {
        {"inference_all_reduce", "/env/site-packages/deepspeed/comm/torch.py", 9}, in_serve};
  }
  job.process(1).threads = {reading_stdin()};
  EXPECT_THAT(cause_of(job), is("missing_rank", {1}));
  EXPECT_EQ(cause_kind(job), "stdin_read");
}

}  // namespace
}  // namespace llmbench::test
