// Imaginary threads and jobs that are stuck in the usual ways.
#pragma once

#include "tests/reports/job_builder.h"

namespace llmbench::test {

inline constexpr int64_t second = 1'000'000'000;
inline const reports::Frame in_serve{"serve", "/app/server.py", 61};

inline reports::ThreadSnapshot blocked(reports::Waiting waiting,
                                       std::vector<reports::Descriptor> descriptors = {}) {
  return {.state = 'S',
          .call = reports::SystemCall{"call", waiting, std::move(descriptors)},
          .python = {in_serve}};
}
inline reports::ThreadSnapshot spinning(int tid = 0) {
  return {.tid = tid, .state = 'R', .cpu_share = 0.3, .woke = true, .python = {in_serve}};
}
inline reports::ThreadSnapshot reading_stdin() {
  return blocked(reports::Waiting::to_read,
                 {{.kind = reports::Descriptor::Kind::pipe, .is_standard_input = true}});
}
inline reports::ThreadSnapshot writing_to_pipe(int fd) {
  return blocked(reports::Waiting::to_write,
                 {{.fd = fd,
                   .kind = reports::Descriptor::Kind::pipe,
                   .pipe = reports::Pipe{64512, 65536, {{7, "launcher.py", 3, true}}}}});
}
inline reports::ThreadSnapshot awaiting_requests() {
  return blocked(reports::Waiting::for_event,
                 {{.fd = 3, .kind = reports::Descriptor::Kind::socket, .listens = true}});
}

inline std::string_view cause_kind(const JobBuilder& job) {
  const std::optional<reports::Cause> cause = job.finding().cause;
  return cause ? name_of(cause->kind) : "none";
}

// Rank 1 never makes the all-reduce that the others are in.
inline JobBuilder missing_rank_1() {
  JobBuilder job(3);
  job.supervise("trace", reports::Ending::stalled);
  run_steps(job, 2);
  job.call(job.all, broadcast(), {.line = 10}).call({0, 2}, all_reduce(), stuck);
  return job;
}

// The workers wait for rank 0's next broadcast.
inline JobBuilder between_steps(const char* supervisor) {
  JobBuilder job(3);
  job.supervise(supervisor, reports::Ending::stalled);
  run_steps(job, 2);
  job.call({1, 2}, broadcast(), {.progress = reports::Progress::started, .line = 10});
  return job;
}

inline reports::RaisedException raised_at(int64_t time_ns,
                                          std::optional<reports::Frame> handler = reports::Frame{
                                              "forward", "/app/model.py", 70}) {
  return {"TypeError",
          "no such argument",
          {{"generate", "/app/model.py", 33}},
          std::move(handler),
          time_ns};
}

}  // namespace llmbench::test
