#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "harness/scenario/scenario.h"

namespace llmbench::harness {

// Two lines, so that what a test appends starts on line 3.
inline const std::string minimal =
    "server: {engine: {}}\nstages: [{concurrency: 1, requests: 1}]\n";

// Parses the text as s.yaml, and checks that its resolved_yaml loads to the same scenario.
Scenario parse(std::string_view text, const std::vector<std::string>& overrides = {});

// The message that s.yaml is refused with, or "accepted".
std::string refusal(std::string_view text, const std::vector<std::string>& overrides = {});

struct Refusal {
  std::string text;
  std::string_view message_start;
};

void expect_refusals(std::initializer_list<Refusal> cases);

// Everything but the values of the environment and resolved_yaml, for comparison.
std::string describe(const Scenario& scenario);
std::string describe(const std::vector<Stage>& stages);
std::string describe(const std::vector<reports::Gate>& gates);

}  // namespace llmbench::harness
