#include <nvtx3/nvToolsExt.h>

#include "engine/device/nvtx.h"

namespace llmbench::engine {

NvtxRange::NvtxRange(const char* name) {
  nvtxRangePushA(name);
}

NvtxRange::~NvtxRange() {
  nvtxRangePop();
}

}  // namespace llmbench::engine
