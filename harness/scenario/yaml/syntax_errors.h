#pragma once

#include <string_view>

#include "harness/scenario/yaml/source.h"
#include "harness/scenario/yaml/tree.h"

// Names the slip of the hand behind text that yaml-cpp rejects obscurely, or accepts wrongly.
namespace llmbench::harness::yaml {

// Fails if the node at `origin` starts its line and a tab comes before it.
void refuse_tab_indent(const Origin& origin);

// Fails if an unquoted scalar holds a lookalike character.
void refuse_lookalikes(const TreeNode& scalar);

// Fails if an unquoted key has no colon, as the 8 in `{temperature: 0,8}` has none.
void refuse_key_without_colon(const Key& key);

// Throws the likeliest cause of an error that yaml-cpp reports at `origin`.
[[noreturn]] void explain_syntax_error(const Origin& origin, std::string_view message);

}  // namespace llmbench::harness::yaml
