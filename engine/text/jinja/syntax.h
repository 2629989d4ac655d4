#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/text/jinja/value.h"

namespace llmbench::engine::jinja {

struct Expression {
  // The comments list the operands.
  enum class Kind {
    literal,
    variable,
    list,         // the items
    tuple,        // the items
    dict,         // keys and values in turn
    attribute,    // the object
    item,         // the object, the key
    slice,        // the object, start, stop, step
    call,         // the callee, the arguments
    filter,       // the input, the arguments
    test,         // the input, the arguments
    negation,     // what `not` applies to
    logical,      // left, right
    binary,       // left, right
    conditional,  // the condition, the value if true, the value if false
    refused,      // a construct that is an error only if it is reached
  };

  Kind kind;
  std::string name;  // of the variable, attribute, filter, test, operator or construct
  Value value;       // of a literal; for a variable or an attribute, its name
  std::vector<Expression> operands;
  std::string keyword;  // set if this is an argument that is passed by name
  int height = 1;
};

using Block = std::vector<Statement>;

struct Statement {
  enum class Kind {
    print,    // expressions[0]
    branch,   // blocks[i] runs if expressions[i] holds; a further block is the else
    loop,     // for names in expressions[0] if expressions[1]; blocks are the body and the else
    assign,   // set names = expressions[0], or what blocks[0] prints
    macro,    // names are the parameters, expressions the defaults of the last, blocks[0] the body
    scope,    // blocks[0]
    stop,     // break
    proceed,  // continue
  };

  Kind kind;
  std::string owner;  // the macro's name, or the namespace that is assigned to
  std::vector<std::string> names;
  std::vector<Expression> expressions;
  std::vector<Block> blocks;
};

}  // namespace llmbench::engine::jinja
