#include "tools/llmbench/version.h"

#include "llmbench_commit.h"

namespace llmbench::cli {

std::string describe_build() {
  return "llmbench " LLMBENCH_VERSION "\ncommit: " LLMBENCH_COMMIT
         "\nback ends: " LLMBENCH_BACK_ENDS;
}

}  // namespace llmbench::cli
