#pragma once

namespace llmbench::engine {

// An NVTX range on this thread, for Nsight or any other tool. Next to free when none is attached.
class NvtxRange {
 public:
  explicit NvtxRange(const char* name);
  ~NvtxRange();
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
};

}  // namespace llmbench::engine
