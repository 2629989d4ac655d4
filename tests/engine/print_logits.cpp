// Usage: print_logits MODEL RANKS DTYPE PREFILL TOKEN...   Writes each step's logits as raw f32,
// and the device's description to stderr.

#include <cstdio>
#include <string>

#include "engine/device/device.h"
#include "tests/engine/thread_ranks.h"

int main(int argc, char** argv) {
  using namespace llmbench;
  if (argc < 6) return 2;
  std::vector<int32_t> tokens;
  for (int i = 5; i < argc; ++i) tokens.push_back(std::stoi(argv[i]));
  const auto checkpoint = engine::Checkpoint::open(argv[1]);
  std::fputs(test::open_cpu_rank(argv[3])->description().c_str(), stderr);
  for (const auto& row :
       test::engine_logits(checkpoint, std::stoi(argv[2]), tokens, std::stoi(argv[4]), argv[3])) {
    std::fwrite(row.data(), sizeof(float), row.size(), stdout);
  }
}
