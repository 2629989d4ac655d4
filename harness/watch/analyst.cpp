#include "harness/watch/analyst.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <system_error>

#include <fmt/core.h>

#include "harness/probe/clocks.h"
#include "harness/probe/proc_files.h"
#include "harness/run/launch.h"
#include "reports/model/json.h"
#include "reports/model/wording.h"
#include "reports/render/render.h"

namespace llmbench::harness {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Diagnosis, verdict, is_partial, has_leak, is_failure, kind,
                                   summary, culprits, involved_pids, has_a_culprit_here, text,
                                   brief)

namespace {

using reports::Finding;
using reports::FindingKind;

constexpr int64_t longest_diagnosis_ns = 600'000'000'000;

std::string brief_text(const reports::Report& report) {
  if (!report.findings.empty()) return reports::render_text({report.verdict, {}, report.findings});
  std::string text = fmt::format("{}\n", name_of(report.verdict));
  for (const std::string& note : report.notes) text += reports::printable(note) + '\n';
  return text;
}

Diagnosis summarize(const Analysis& analysis, const std::string& part) {
  const reports::Evidence& evidence = analysis.evidence;
  const reports::Report& report = analysis.report;
  const auto is_leak = [](const Finding& finding) { return finding.kind == FindingKind::leak; };
  Diagnosis diagnosis{.verdict = report.verdict,
                      .is_partial = evidence.is_partial,
                      .has_leak = std::ranges::any_of(report.findings, is_leak),
                      .text = render_text(report),
                      .brief = brief_text(report)};
  const auto failure = std::ranges::find_if_not(report.findings, is_leak);
  if (failure == report.findings.end()) return diagnosis;
  diagnosis.is_failure = true;
  diagnosis.kind = failure->kind;
  diagnosis.summary = reports::printable(failure->summary);
  diagnosis.culprits = failure->culprits;
  for (const auto& [number, rank] : evidence.ranks) {
    if (rank.part == reports::no_part || evidence.run_of(rank.part).manifest.part != part) continue;
    const bool is_culprit = std::ranges::count(failure->culprits, number) > 0;
    diagnosis.has_a_culprit_here |= is_culprit;
    if (is_culprit || std::ranges::count(failure->involved, number) > 0)
      diagnosis.involved_pids.push_back(rank.pid);
  }
  return diagnosis;
}

// Only this thread came through the fork, so it must take no lock that the others use.
[[noreturn]] void answer(const Recording& recording, Inquiry inquiry, int answer_fd) {
  // It must not keep a port, a lock or a pipe of the job's alive.
  for (const int fd : numbered_entries("/proc/self/fd")) {
    if (fd > STDERR_FILENO && fd != answer_fd) close(fd);
  }
  std::ofstream("/proc/self/oom_score_adj") << 1000;  // better this than the server
  int status = 0;
  std::string text;
  try {
    const Analysis analysis = inquiry == Inquiry::glance ? recording.glance() : recording.analyze();
    const Diagnosis diagnosis = summarize(analysis, recording.manifest().part);
    if (inquiry == Inquiry::look_and_save ||
        (inquiry == Inquiry::look_and_save_a_failure && diagnosis.is_failure)) {
      try {
        recording.save(analysis);
      } catch (const std::exception& error) {
        text = error.what();
      }
    }
    nlohmann::json json = diagnosis;
    if (!text.empty()) json["text"] = fmt::format("{}\nllmbench: {}\n", diagnosis.text, text);
    text = json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  } catch (const std::exception& error) {
    text = error.what();
    status = 1;
  }
  _exit(write(answer_fd, text.data(), text.size()) == std::ssize(text) ? status : 2);
}

}  // namespace

Diagnosis diagnose_apart(const Recording& recording, Inquiry inquiry,
                         const std::function<void()>& wait_a_moment) {
  const OwnedFd answer_fd(memfd_create("diagnosis", MFD_CLOEXEC));
  const pid_t child = answer_fd ? fork() : -1;
  if (child == 0) answer(recording, inquiry, answer_fd.get());
  if (child < 0)
    throw std::system_error(errno, std::generic_category(), "cannot start a diagnosis");
  int status = 0;
  for (const int64_t deadline_ns = now_ns() + longest_diagnosis_ns;
       waitpid(child, &status, WNOHANG) == 0; wait_a_moment()) {
    if (now_ns() > deadline_ns) kill(child, SIGKILL);
  }
  const std::string text = reports::read_file(fmt::format("/proc/self/fd/{}", answer_fd.get()));
  if (status == 0) return nlohmann::json::parse(text);
  throw std::runtime_error(fmt::format("the diagnosis {}{}{}. `llmbench analyze {}` tries again",
                                       reports::describe_exit(make_exit(child, status)),
                                       text.empty() ? "" : ": ", text,
                                       recording.shared_folder().string()));
}

}  // namespace llmbench::harness
