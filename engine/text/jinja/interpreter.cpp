#include "engine/text/jinja/interpreter.h"

#include <algorithm>
#include <span>

#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/errors.h"
#include "engine/text/jinja/limits.h"
#include "engine/text/jinja/operators.h"

namespace llmbench::engine::jinja {
namespace {

// Each pass of a loop and each call of a macro has its own, so what it sets is lost after it.
struct Scope {
  const Scope* outer;
  Variables variables;
};

enum class Flow { onward, stop, proceed };

Value look_up(const Expression& variable, const Scope& innermost) {
  for (const Scope* scope = &innermost; scope != nullptr; scope = scope->outer) {
    const auto found = scope->variables.find(variable.name);
    if (found != scope->variables.end()) return found->second;
  }
  if (const Function function = find_function(variable.name)) return Value(function);
  const auto* name = variable.value.get<Value::Text>();
  return Value(Undefined{name != nullptr ? *name : nullptr});
}

void set_variables(const std::vector<std::string>& names, const Value& value, Scope& scope) {
  const Items values = names.size() == 1 ? Items{value} : value.iterate();
  if (values.size() != names.size()) throw Error("cannot unpack " + value.description());
  for (size_t at = 0; at < names.size(); ++at) scope.variables[names[at]] = values[at];
}

class Interpreter {
 public:
  explicit Interpreter(Variables variables) : top_{nullptr, std::move(variables)} {}

  std::string render(const Block& program) { return capture(program, top_); }

 private:
  std::string capture(const Block& block, Scope& scope) {
    std::string outer = std::exchange(output_, {});
    run(block, scope);
    return std::exchange(output_, std::move(outer));
  }

  Flow run(const Block& block, Scope& scope) {
    const Descent descent(depth_);
    for (const Statement& statement : block) {
      StepBudget::spend(1);
      if (const Flow flow = run(statement, scope); flow != Flow::onward) return flow;
    }
    return Flow::onward;
  }

  Flow run(const Statement& statement, Scope& scope) {
    using Kind = Statement::Kind;
    switch (statement.kind) {
      case Kind::print: {
        const std::string text = evaluate(statement.expressions[0], scope).printed();
        append(output_, text);
        break;
      }
      case Kind::branch:
        return run_branch(statement, scope);
      case Kind::loop:
        run_loop(statement, scope);
        break;
      case Kind::assign:
        run_assignment(statement, scope);
        break;
      case Kind::macro:
        scope.variables[statement.owner] = Value(Macro{&statement});
        break;
      case Kind::scope: {
        Scope inner{&scope};
        return run(statement.blocks[0], inner);
      }
      case Kind::stop:
        return Flow::stop;
      case Kind::proceed:
        return Flow::proceed;
    }
    return Flow::onward;
  }

  Flow run_branch(const Statement& branch, Scope& scope) {
    size_t taken = 0;
    const auto& conditions = branch.expressions;
    while (taken < conditions.size() && !evaluate(conditions[taken], scope).truth()) ++taken;
    return taken < branch.blocks.size() ? run(branch.blocks[taken], scope) : Flow::onward;
  }

  void run_loop(const Statement& loop, const Scope& scope) {
    const auto passes_condition = [&](const Value& item) {
      Scope inner{&scope};
      set_variables(loop.names, item, inner);
      return loop.expressions.size() == 1 || evaluate(loop.expressions[1], inner).truth();
    };
    const Items candidates = evaluate(loop.expressions[0], scope).iterate();
    const auto items = std::make_shared<Items>();
    std::ranges::copy_if(candidates, std::back_inserter(*items), passes_condition);

    // Jinja runs the else unless some pass reached the end of the body.
    bool completed = false;
    const size_t writes_before = namespace_writes_;
    for (int64_t index = 0; index < std::ssize(*items); ++index) {
      Scope inner{&scope, {{"loop", Value(Loop{items, index})}}};
      set_variables(loop.names, (*items)[index], inner);
      const Flow flow = run(loop.blocks[0], inner);
      completed |= flow == Flow::onward;
      if (flow == Flow::stop) break;
      // Jinja tests each item only when it comes to it.
      if (loop.expressions.size() > 1 && namespace_writes_ != writes_before &&
          reads_namespace(loop.expressions[1], scope)) {
        unsupported("changing a namespace that the loop's condition reads");
      }
    }
    if (completed || loop.blocks.size() == 1) return;
    Scope inner{&scope};
    run(loop.blocks[1], inner);
  }

  static bool reads_namespace(const Expression& expression, const Scope& scope) {
    StepBudget::spend(1);
    if (expression.kind == Expression::Kind::variable) {
      const Value value = look_up(expression, scope);
      return value.is<Value::Namespace>() || value.is<Macro>();
    }
    return std::ranges::any_of(
        expression.operands, [&](const Expression& part) { return reads_namespace(part, scope); });
  }

  void run_assignment(const Statement& assignment, Scope& scope) {
    Scope inner{&scope};
    const Value value = assignment.blocks.empty()
                            ? evaluate(assignment.expressions[0], scope)
                            : Value::of_text(capture(assignment.blocks[0], inner));
    if (assignment.owner.empty()) return set_variables(assignment.names, value, scope);

    const Value owner = look_up({Expression::Kind::variable, assignment.owner}, scope);
    if (!owner.is<Value::Namespace>()) throw Error("'" + assignment.owner + "' is not a namespace");
    value.depth_as_member();
    (**owner.get<Value::Namespace>())[assignment.names[0]] = value;
    ++namespace_writes_;
  }

  Value evaluate(const Expression& expression, const Scope& scope) {
    using Kind = Expression::Kind;
    const Descent descent(depth_);
    StepBudget::spend(1);
    const auto operand = [&](size_t at) { return evaluate(expression.operands[at], scope); };
    switch (expression.kind) {
      case Kind::literal:
        return expression.value;
      case Kind::variable:
        return look_up(expression, scope);
      case Kind::attribute:
        return get_attribute(operand(0), expression.value);
      case Kind::negation:
        return Value::of_bool(!operand(0).truth());
      case Kind::conditional:
        return operand(operand(0).truth() ? 1 : 2);
      case Kind::logical: {
        const Value left = operand(0);
        return left.truth() == (expression.name == "or") ? left : operand(1);
      }
      case Kind::call:
      case Kind::filter:
      case Kind::test:
        return evaluate_call(expression, scope);
      case Kind::refused:
        unsupported(expression.name);
      default:
        return combine(expression, evaluate_all(expression.operands, scope).positional);
    }
  }

  // The expressions that need the value of every operand.
  static Value combine(const Expression& expression, Items values) {
    using Kind = Expression::Kind;
    switch (expression.kind) {
      case Kind::binary:
        return apply_operator(expression.name, values[0], values[1]);
      case Kind::item:
        return get_item(values[0], values[1]);
      case Kind::slice:
        return get_slice(values[0], values[1], values[2], values[3]);
      case Kind::dict: {
        Entries entries;
        for (size_t at = 0; at < values.size(); at += 2)
          entries.emplace_back(values[at], values[at + 1]);
        return Value::of_entries(entries);
      }
      default:
        return Value::of_items(std::move(values), expression.kind == Kind::tuple
                                                      ? SequenceKind::tuple
                                                      : SequenceKind::list);
    }
  }

  Arguments evaluate_all(std::span<const Expression> expressions, const Scope& scope) {
    Arguments values;
    for (const Expression& expression : expressions) {
      if (expression.keyword.empty()) {
        values.positional.push_back(evaluate(expression, scope));
      } else {
        values.named.emplace_back(expression.keyword, evaluate(expression, scope));
      }
    }
    return values;
  }

  Value evaluate_call(const Expression& call, const Scope& scope) {
    using Kind = Expression::Kind;
    const Expression& first = call.operands[0];
    const bool is_method = call.kind == Kind::call && first.kind == Kind::attribute;
    const Value subject = evaluate(is_method ? first.operands[0] : first, scope);
    const Arguments arguments = evaluate_all(std::span(call.operands).subspan(1), scope);

    if (is_method) return call_method(first.name, subject, arguments);
    if (call.kind == Kind::filter) return apply_filter(call.name, subject, arguments);
    if (call.kind == Kind::test) return Value::of_bool(passes_test(call.name, subject, arguments));
    if (const auto* function = subject.get<Function>()) return (*function)(arguments);
    if (const auto* macro = subject.get<Macro>()) return call_macro(*macro->definition, arguments);
    throw Error("cannot call " + subject.description());
  }

  Value call_macro(const Statement& macro, const Arguments& arguments) {
    const auto& names = macro.names;
    StepBudget::spend(names.size() * (1 + arguments.named.size()));
    const Items given = arguments.bind(macro.owner, {names.begin(), names.end()});
    Scope scope{&top_};
    for (size_t at = 0; at < names.size(); ++at) scope.variables[names[at]] = given[at];

    const size_t first_default = names.size() - macro.expressions.size();
    for (size_t at = std::max(first_default, arguments.positional.size()); at < names.size();
         ++at) {
      const auto is_this = [&](const auto& argument) { return argument.first == names[at]; };
      if (std::ranges::any_of(arguments.named, is_this)) continue;
      scope.variables[names[at]] = evaluate(macro.expressions[at - first_default], scope);
    }
    return Value::of_text(capture(macro.blocks[0], scope));
  }

  Scope top_;
  std::string output_;
  int depth_ = 0;
  size_t namespace_writes_ = 0;
};

}  // namespace

std::string render_template(const Block& program, Variables variables) {
  const StepBudget budget;
  return Interpreter(std::move(variables)).render(program);
}

}  // namespace llmbench::engine::jinja
