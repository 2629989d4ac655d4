add_library(reports_model STATIC
  model/files.cpp model/log_secrets.cpp model/metrics.cpp model/report.cpp model/run.cpp
  model/samples.cpp model/sources.cpp model/stack.cpp model/wording.cpp)
target_link_libraries(reports_model
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json PRIVATE PkgConfig::utf8proc)

add_subdirectory(readers/input)
add_subdirectory(readers/logs)
add_subdirectory(readers/recorder)

# trace/writer.cpp is built into the tracer.
add_library(reports STATIC
  diagnose/activity.cpp diagnose/awaited_members.cpp diagnose/bypass.cpp diagnose/calls.cpp
  diagnose/counters.cpp diagnose/deaths.cpp diagnose/diagnose.cpp diagnose/doubts.cpp
  diagnose/exceptions.cpp diagnose/growth.cpp diagnose/habits.cpp diagnose/holdings.cpp
  diagnose/host_stall.cpp diagnose/idleness.cpp diagnose/jobs.cpp diagnose/kernels.cpp
  diagnose/leaks.cpp diagnose/load_doubts.cpp diagnose/load_history.cpp diagnose/mismatch.cpp
  diagnose/performance.cpp diagnose/rank_set.cpp diagnose/requests.cpp diagnose/shared_memory.cpp
  diagnose/short_silence.cpp diagnose/sides.cpp diagnose/spinning_gpus.cpp diagnose/stall.cpp
  diagnose/steps.cpp diagnose/stragglers.cpp diagnose/transfer_mismatch.cpp diagnose/trends.cpp
  diagnose/unseen.cpp diagnose/untraced.cpp diagnose/wait_cycle.cpp diagnose/wait_finder.cpp
  diagnose/wait_pruning.cpp diagnose/waits.cpp
  diagnose/postmortem/citations.cpp diagnose/postmortem/incidents.cpp
  diagnose/postmortem/logged_deaths.cpp diagnose/postmortem/postmortem.cpp
  diagnose/postmortem/profiles.cpp diagnose/postmortem/silence.cpp
  readers/call_budget.cpp readers/compaction.cpp readers/inputs.cpp readers/kernel_status.cpp
  readers/latest.cpp readers/manifest.cpp readers/nccl_gaps.cpp readers/parts.cpp
  readers/process_groups.cpp readers/records.cpp readers/replays.cpp readers/request_line.cpp
  readers/resource_log.cpp readers/run_folder.cpp readers/snapshot_file.cpp readers/trace_jobs.cpp
  readers/trace_outline.cpp readers/trace_set.cpp readers/traces.cpp
  readers/join/course.cpp readers/join/episode.cpp readers/join/fates.cpp
  readers/join/kernel_events.cpp readers/join/log_file.cpp readers/join/log_set.cpp
  readers/join/marks.cpp readers/join/nccl_calls.cpp readers/join/ras_counts.cpp
  readers/join/roster.cpp readers/join/stacks.cpp readers/join/tails.cpp
  readers/join/watchdog_calls.cpp
  render/dump.cpp render/exports.cpp render/json.cpp render/junit.cpp render/markdown.cpp
  render/markdown_blocks.cpp render/perfetto.cpp render/plain_text.cpp render/snapshot.cpp
  render/stage_tables.cpp render/table.cpp render/text.cpp
  render/perfetto/clocks.cpp render/perfetto/event_writer.cpp render/perfetto/excerpt.cpp
  render/perfetto/ranks.cpp render/perfetto/requests.cpp
  trace/debug_info.cpp trace/reader.cpp trace/symbols.cpp)
target_link_libraries(reports
  PUBLIC reports_input reports_logs reports_model reports_recorder
  PRIVATE PkgConfig::dw simdjson::simdjson)
add_subdirectory(render/html)
