// Live runs drawn at random, each with the answer that llmbench must give.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace llmbench::test {

struct Trial {
  std::string name;
  std::string scenario;  // under scenarios/
  std::vector<std::string> settings;
  // If there are any, `llmbench serve` runs with them under `trace`, and the scenario only loads
  // it.
  std::vector<std::string> traced_server;

  std::string kind;  // empty if there must be no finding
  std::vector<int> culprits;
  bool may_tie = false;  // the evidence can be the same whichever rank is at fault
  std::string detail;    // the cause, the resource or the kernel, if one is expected
};

// Consecutive numbers go through every kind in turn.
Trial faulty_trial(uint64_t seed, int number);
Trial healthy_trial(uint64_t seed, int number);

}  // namespace llmbench::test
