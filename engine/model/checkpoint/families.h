#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "engine/model/checkpoint/config.h"
#include "engine/model/checkpoint/settings.h"

namespace llmbench::engine {

struct Family {
  std::string_view model_type;
  std::vector<std::string_view> architectures;
  // Fills in all but the end-of-sequence tokens and the weights' type. Its defaults are those of
  // the family's class in transformers. It refuses any setting that the decoder would not honour.
  ModelConfig (*read)(const Settings& model);
};

std::span<const Family> families();

}  // namespace llmbench::engine
