#pragma once

#include <chrono>
#include <string>

namespace llmbench::cli {

struct DoctorArguments {
  std::string format = "text";
  int ranks = 2;
  std::chrono::nanoseconds timeout = std::chrono::seconds(30);
};

int doctor(const DoctorArguments& arguments);

}  // namespace llmbench::cli
