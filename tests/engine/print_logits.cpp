// Usage: print_logits MODEL RANKS PREFILL TOKEN...   Writes each step's logits as raw f32.

#include <cstdio>
#include <string>

#include "tests/engine/thread_ranks.h"

int main(int argc, char** argv) {
  if (argc < 5) return 2;
  std::vector<int32_t> tokens;
  for (int i = 4; i < argc; ++i) tokens.push_back(std::stoi(argv[i]));
  const auto checkpoint = llmbench::engine::Checkpoint::open(argv[1]);
  for (const auto& row :
       llmbench::test::engine_logits(checkpoint, std::stoi(argv[2]), tokens, std::stoi(argv[3]))) {
    std::fwrite(row.data(), sizeof(float), row.size(), stdout);
  }
}
