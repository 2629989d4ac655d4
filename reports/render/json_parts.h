// The fields that a call has in both report.json and `llmbench dump`.
#pragma once

#include "reports/model/json.h"
#include "reports/model/wording.h"

namespace llmbench::reports {

inline Json signature_to_json(const Signature& call) {
  Json json{{"op", trace::op_name(call.op)}};
  // A barrier has no count, nor has an all-to-all whose parts may differ.
  const bool may_be_empty = call.type != trace::absent && call.op != trace::Op::all_to_all;
  if (call.count > 0 || (trace::moves_data(call.op) && may_be_empty)) json["count"] = call.count;
  if (call.type != trace::absent) json["dtype"] = trace::type_name(call.type);
  if (call.reduction != trace::absent) json["reduce_op"] = trace::reduction_name(call.reduction);
  if (call.peer >= 0) json[trace::is_collective(call.op) ? "root" : "peer"] = call.peer;
  return json;
}

inline Json frame_to_json(const Frame& frame) {
  Json json = Json::object();
  if (!frame.function.empty()) json["function"] = frame.function;
  if (frame.line > 0) json.update({{"file", frame.file}, {"line", frame.line}});
  if (!frame.module.empty() || frame.address != 0)
    json.update({{"module", frame.module}, {"address", frame.address}});
  return json;
}

inline Json stack_to_json(const Stack& stack, trace::Op op) {
  Json json = Json::object();
  if (const Frame* site = call_site(stack, op)) json["site"] = frame_to_json(*site);
  for (const Frame& frame : stack) json["stack"].push_back(frame_to_json(frame));
  return json;
}

}  // namespace llmbench::reports
