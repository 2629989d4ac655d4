// The fuzz targets. One that throws has found a bug: what a parser may throw for bad input is
// caught.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string_view>

#include "reports/model/evidence.h"

namespace llmbench::fuzz {

// Each takes a bundle of files as far as the reports, and returns the number of jobs that it found.
size_t fuzz_dumps(std::string_view input);
size_t fuzz_logs(std::string_view input);
size_t fuzz_monitors(std::string_view input);
size_t fuzz_packing(std::string_view input);
size_t fuzz_traces(std::string_view input);
size_t fuzz_run_folder(std::string_view input);

// Each returns zero if its input was refused.
size_t fuzz_scenarios(std::string_view input);
size_t fuzz_datasets(std::string_view input);
size_t fuzz_http_streams(std::string_view input);
size_t fuzz_grpc_streams(std::string_view input);
size_t fuzz_checkpoints(std::string_view input);
size_t fuzz_tokenizers(std::string_view input);
size_t fuzz_chat_templates(std::string_view input);
size_t fuzz_requests(std::string_view input);

struct Target {
  std::string_view name;  // also of its folder of seeds, and of its dictionary
  size_t (*run)(std::string_view input);
  bool is_text = true;
};

// The two forms of dump share little code, so each has a corpus of its own.
inline constexpr std::array targets{
    Target{"pickle_dumps", fuzz_dumps, false},
    Target{"json_dumps", fuzz_dumps},
    Target{"logs", fuzz_logs},
    Target{"monitors", fuzz_monitors},
    Target{"packing", fuzz_packing, false},
    Target{"traces", fuzz_traces, false},
    Target{"run_folder", fuzz_run_folder},
    Target{"scenarios", fuzz_scenarios},
    Target{"datasets", fuzz_datasets},
    Target{"http_streams", fuzz_http_streams},
    Target{"grpc_streams", fuzz_grpc_streams, false},
    Target{"checkpoints", fuzz_checkpoints},
    Target{"tokenizers", fuzz_tokenizers},
    Target{"chat_templates", fuzz_chat_templates},
    Target{"requests", fuzz_requests},
};

// Diagnoses each job, and renders its report in every format. Returns as a target does.
size_t report_on(std::span<const reports::Evidence> jobs);

}  // namespace llmbench::fuzz
