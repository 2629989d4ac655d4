#pragma once

#include <cstddef>
#include <memory>

#include "harness/scenario/yaml/source.h"
#include "harness/scenario/yaml/tree.h"

namespace llmbench::harness::yaml {

constexpr size_t max_document_bytes = size_t{256} * 1024;  // also with its aliases expanded
constexpr size_t max_depth = 64;
constexpr size_t max_key_bytes = 128;

// Reads the only document of a source, refusing what yaml-cpp alone would silently misread.
// `depth` is the number of collections that the result will be placed in.
TreeNode read_document(const std::shared_ptr<const Source>& source, size_t depth = 0);

}  // namespace llmbench::harness::yaml
