// Serving engines that can exchange tensors without NCCL or torch.distributed.
#pragma once

#include <array>
#include <string_view>

namespace llmbench::reports {

struct KnownEngine {
  std::string_view name;
  std::string_view package;  // its Python package
  std::string_view program;  // what the names of its commands and processes start with
  std::string_view bypass;
  bool bypasses_by_default;
  std::string_view switch_word;  // on a command line, it reverses the default
  std::string_view remedy;
};

inline constexpr std::array known_engines{
    KnownEngine{"vLLM", "vllm", "vllm", "its own all-reduce kernels", true,
                "--disable-custom-all-reduce",
                "pass --disable-custom-all-reduce, and set VLLM_ALLREDUCE_USE_SYMM_MEM=0 and "
                "VLLM_ALLREDUCE_USE_FLASHINFER=0"},
    KnownEngine{"SGLang", "sglang", "sglang", "its own all-reduce kernels", true,
                "--disable-custom-all-reduce",
                "pass --disable-custom-all-reduce and, in releases that have it, "
                "--enforce-disable-flashinfer-allreduce-fusion"},
    KnownEngine{"TensorRT-LLM", "tensorrt_llm", "trtllm", "its own all-reduce kernels", true, "",
                "set `allreduce_strategy: NCCL` in the file given to --extra_llm_api_options"},
    KnownEngine{"lmdeploy", "lmdeploy", "lmdeploy", "its cuda-ipc communicator", false, "cuda-ipc",
                "pass --communicator nccl"},
    KnownEngine{"DeepSpeed", "deepspeed", "deepspeed", "its own all-reduce for inference", true, "",
                "in the program, set "
                "`deepspeed.comm.inference_all_reduce = deepspeed.comm.all_reduce`"},
};

}  // namespace llmbench::reports
