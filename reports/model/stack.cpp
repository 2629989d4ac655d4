#include "reports/model/stack.h"

#include <algorithm>
#include <cctype>

namespace llmbench::reports {
namespace {

std::string_view after_last(std::string_view text, char separator) {
  return text.substr(text.rfind(separator) + 1);
}

// "Comm::all_reduce<float>" and "ncclAllReduce" both give "allreduce".
std::string bare_name(std::string_view function) {
  std::string bare;
  for (const char letter : after_last(function.substr(0, function.find('<')), ':')) {
    if (letter != '_') bare += static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return bare.starts_with("nccl") ? bare.substr(4) : bare;
}

}  // namespace

std::string_view file_name(std::string_view path) {
  return after_last(path, '/');
}

const Frame* own_frame(const Stack& stack) {
  const auto frame = std::ranges::find_if(stack, [](const Frame& each) { return each.line > 0; });
  return frame != stack.end() ? &*frame : nullptr;
}

const Frame* call_site(const Stack& stack, trace::Op op) {
  // Beyond a foreign-function call lie only the interpreter's own lines, which would mislead.
  if (!stack.empty() && after_last(stack[0].module, '/').starts_with("libffi")) return stack.data();
  const std::string wrapped = bare_name(trace::op_name(op));
  const auto has_line = [](const Frame& frame) { return frame.line > 0; };
  auto site = std::ranges::find_if(stack, [&](const Frame& frame) {
    return has_line(frame) && bare_name(frame.function) != wrapped;
  });
  if (site == stack.end()) site = std::ranges::find_if(stack, has_line);
  if (site == stack.end()) site = stack.begin();
  return site != stack.end() ? &*site : nullptr;
}

}  // namespace llmbench::reports
