// Parses a template into closures.

#include "runtime/text/chat/jinja/Program.h"

#include "runtime/Error.h"
#include "runtime/text/chat/jinja/Budget.h"
#include "runtime/text/chat/jinja/Lexer.h"
#include "runtime/text/chat/jinja/Library.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace tenon::chat::jinja {
namespace {

using enum Token::Kind;

struct Scope {
  Value lookUp(std::string_view name) const {
    for (const Scope *scope = this; scope; scope = scope->parent)
      if (const Value *found = find(scope->variables, name))
        return *found;
    // transformers takes these from a config that artifacts do not have.
    constexpr std::array kTokens{"unk_token", "pad_token", "sep_token", "cls_token", "mask_token"};
    if (std::ranges::contains(kTokens, name))
      fail("Tenon does not know the value of '{}'", name);
    return {};
  }

  const Scope *parent = nullptr;
  Dict variables;
};

enum class Flow : uint8_t { Next, Continue, Break };

using Expression = std::function<Value(const Scope &)>;
using ArgumentList = std::function<Arguments(const Scope &)>;
using Statement = std::function<Flow(Scope &, std::string &)>;

Expression constant(Value value) {
  return [value = std::move(value)](const Scope &) { return value; };
}

Expression negation(Expression operand) {
  return [operand = std::move(operand)](const Scope &scope) { return !operand(scope).isTrue(); };
}

/// Operators of one precedence, each with the operand on its right.
using Operations = std::vector<std::pair<std::string, Expression>>;

Expression fold(Expression first, Operations operations) {
  return [first = std::move(first), operations = std::move(operations)](const Scope &scope) {
    Value value = first(scope);
    for (const auto &[symbol, operand] : operations) {
      if (symbol != "or" && symbol != "and")
        value = applyOperator(symbol, value, operand(scope));
      else if (value.isTrue() == (symbol == "and"))
        value = operand(scope);
    }
    return value;
  };
}

/// `a < b < c` means `a < b and b < c`.
Expression comparisons(Expression first, Operations operations) {
  return [first = std::move(first), operations = std::move(operations)](const Scope &scope) {
    Value right = first(scope);
    return std::ranges::all_of(operations, [&](const auto &operation) {
      Value left = std::exchange(right, operation.second(scope));
      return applyOperator(operation.first, left, right).isTrue();
    });
  };
}

/// A filter, a test or a method.
Expression application(auto apply, std::string name, Expression operand, ArgumentList arguments) {
  return [apply, name = std::move(name), operand = std::move(operand),
          arguments = std::move(arguments)](const Scope &scope) -> Value {
    return apply(name, operand(scope), arguments(scope));
  };
}

Statement output(Expression value) {
  return [value = std::move(value)](Scope &scope, std::string &out) {
    out += value(scope).text();
    checkTextSize(out.size());
    return Flow::Next;
  };
}

std::string capture(const Statement &body, Scope scope) {
  std::string out;
  body(scope, out);
  return out;
}

void unpack(Scope &scope, std::span<const std::string> names, const Value &value) {
  if (names.size() == 1)
    return assign(scope.variables, names[0], value);
  if (value.length() != std::ssize(names))
    value.refuse(std::format("{} values", names.size()));
  for (auto [name, part] : std::views::zip(names, value.elements()))
    assign(scope.variables, name, part);
}

Value loopState(const List &all, int64_t i) {
  int64_t size = std::ssize(all);
  return Dict{{"index0", i},
              {"index", i + 1},
              {"first", i == 0},
              {"last", i + 1 == size},
              {"length", size},
              {"revindex0", size - i - 1},
              {"revindex", size - i},
              {"previtem", i > 0 ? all[i - 1] : Value()},
              {"nextitem", i + 1 < size ? all[i + 1] : Value()}};
}

class Parser {
public:
  explicit Parser(std::string_view source) : tokens(tokenize(source)) {}

  Statement readTemplate() {
    Statement body = readBody();
    if (next().kind != End)
      unexpected();
    return body;
  }

private:
  const Token &next(size_t ahead = 0) const {
    return tokens[std::min(position + ahead, tokens.size() - 1)];
  }
  bool sees(std::string_view word, size_t ahead = 0) const {
    return next(ahead).kind == Word && next(ahead).text == word;
  }
  const std::string &pass() { return tokens[position++].text; }

  bool take(std::string_view word) {
    bool found = sees(word);
    position += found;
    return found;
  }

  [[noreturn]] void unexpected() const { fail("Tenon did not expect '{}'", next().text); }

  void expect(std::string_view word) {
    if (!take(word))
      unexpected();
  }

  std::string readName() {
    if (next().kind != Word || !isNameCharacter(next().text[0]))
      unexpected();
    return pass();
  }

  /// Calls `readItem` for each item up to `close`.
  void readItems(std::string_view close, const std::function<void()> &readItem) {
    while (!take(close)) {
      readItem();
      if (!sees(close))
        expect(",");
    }
  }

  /// Stops at the end, or at the name of a tag that belongs to an outer statement.
  Statement readBody() {
    spend();
    std::vector<Statement> statements;
    while (next().kind != End) {
      if (next().kind == Text) {
        statements.push_back(output(constant(pass())));
        continue;
      }
      if (take("{{")) {
        statements.push_back(output(readExpression()));
      } else {
        expect("{%");
        if (sees("elif") || sees("else") || next().text.starts_with("end"))
          break;
        statements.push_back(readStatement());
      }
      expect("%}");
    }
    return [statements = std::move(statements)](Scope &scope, std::string &out) {
      for (const Statement &statement : statements) {
        spend();
        if (Flow flow = statement(scope, out); flow != Flow::Next)
          return flow;
      }
      return Flow::Next;
    };
  }

  /// From the end of a tag to the name `end` in its counterpart.
  Statement readBlock(std::string_view end) {
    expect("%}");
    Statement body = readBody();
    expect(end);
    return body;
  }

  Statement readStatement() {
    if (take("if"))
      return readIf();
    if (take("for"))
      return readFor();
    if (take("set"))
      return readSet();
    if (take("macro"))
      return readMacro();
    // It only marks what the assistant wrote.
    if (take("generation"))
      return output(readCapture("endgeneration"));
    if (!sees("break") && !sees("continue"))
      unexpected();
    return [flow = pass() == "break" ? Flow::Break : Flow::Continue](Scope &, std::string &) {
      return flow;
    };
  }

  Statement readIf() {
    std::vector<std::pair<Expression, Statement>> branches;
    do {
      Expression condition = readOperators();
      expect("%}");
      branches.emplace_back(std::move(condition), readBody());
    } while (take("elif"));
    if (take("else"))
      branches.emplace_back(constant(true), readBlock("endif"));
    else
      expect("endif");
    return [branches = std::move(branches)](Scope &scope, std::string &out) {
      for (const auto &[condition, body] : branches)
        if (condition(scope).isTrue())
          return body(scope, out);
      return Flow::Next;
    };
  }

  std::vector<std::string> readTargets() {
    std::vector names{readName()};
    while (take(","))
      names.push_back(readName());
    return names;
  }

  Statement readFor() {
    std::vector<std::string> names = readTargets();
    expect("in");
    Expression sequence = readOperators();
    Expression filter = take("if") ? readExpression() : nullptr;
    size_t usesBefore = usesOfLoop;
    Statement body = readBlock("endfor");
    return [names = std::move(names), sequence = std::move(sequence), filter = std::move(filter),
            body = std::move(body),
            usesLoop = usesOfLoop > usesBefore](Scope &scope, std::string &out) {
      Scope inner{&scope};
      List all = sequence(scope).elements();
      if (filter)
        std::erase_if(all, [&](const Value &element) {
          unpack(inner, names, element);
          return !filter(inner).isTrue();
        });
      for (auto [i, element] : std::views::enumerate(all)) {
        inner.variables.clear();
        unpack(inner, names, element);
        if (usesLoop)
          assign(inner.variables, "loop", loopState(all, i));
        if (body(inner, out) == Flow::Break)
          break;
      }
      return Flow::Next;
    };
  }

  Expression readCapture(std::string_view end) {
    return [body = readBlock(end)](const Scope &scope) { return capture(body, {&scope}); };
  }

  Statement readSet() {
    std::vector<std::string> names = readTargets();
    std::string member = take(".") ? readName() : "";
    Expression value = take("=") ? readExpression() : readCapture("endset");
    return [names = std::move(names), member = std::move(member),
            value = std::move(value)](Scope &scope, std::string &) {
      if (member.empty())
        unpack(scope, names, value(scope));
      else
        scope.lookUp(names[0]).setAttribute(member, value(scope));
      return Flow::Next;
    };
  }

  Statement readMacro() {
    std::string name = readName();
    std::vector<std::string> parameters;
    std::vector<Expression> defaults;
    expect("(");
    readItems(")", [&] {
      parameters.push_back(readName());
      defaults.push_back(take("=") ? readExpression() : constant({}));
    });
    return [name = std::move(name), parameters = std::move(parameters),
            defaults = std::move(defaults),
            body = readBlock("endmacro")](Scope &scope, std::string &) {
      // Any other scope could end before the macro's last call.
      if (scope.parent)
        fail("it defines the macro '{}' in a loop or a macro", name);
      auto call = [&](const Arguments &arguments) {
        List values = arguments.bind(std::vector<std::string_view>(std::from_range, parameters));
        Scope inner{&scope};
        for (auto [i, parameter] : std::views::enumerate(parameters)) {
          bool given = i < std::ssize(arguments.positional) || find(arguments.named, parameter);
          assign(inner.variables, parameter, given ? values[i] : defaults[i](inner));
        }
        return capture(body, std::move(inner));
      };
      assign(scope.variables, name, Function(call));
      return Flow::Next;
    };
  }

  Expression readExpression() {
    Expression value = readOperators();
    while (take("if")) {
      Expression condition = readOperators();
      Expression otherwise = take("else") ? readExpression() : constant({});
      value = [value = std::move(value), condition = std::move(condition),
               otherwise = std::move(otherwise)](const Scope &scope) {
        return condition(scope).isTrue() ? value(scope) : otherwise(scope);
      };
    }
    return value;
  }

  /// Reads operators from the precedence `level` up.
  Expression readOperators(size_t level = 0) {
    constexpr size_t kComparisons = 2;
    static const std::vector<std::vector<std::string_view>> kLevels = {
        {"or"},     {"and"}, {"==", "!=", "<", "<=", ">", ">=", "in", "not"},
        {"+", "-"}, {"~"},   {"*", "/", "//", "%"},
        {"**"}};
    spend();
    if (level == kLevels.size())
      return readFilters(readSigned());
    if (level == kComparisons && take("not"))
      return negation(readOperators(level));
    Expression first = readOperators(level + 1);
    Operations operations;
    while (next().kind == Word && std::ranges::contains(kLevels[level], next().text)) {
      std::string symbol = pass();
      if (symbol == "not")
        expect("in");
      operations.emplace_back(symbol, readOperators(level + 1));
    }
    if (operations.empty())
      return first;
    return (level == kComparisons ? comparisons : fold)(std::move(first), std::move(operations));
  }

  Expression readSigned() {
    if (!take("-"))
      return readSuffixes(readPrimary());
    return [operand = readSigned()](const Scope &scope) {
      return applyOperator("-", int64_t{0}, operand(scope));
    };
  }

  Expression readFilters(Expression value) {
    while (sees("|") || sees("is")) {
      bool isTest = pass() == "is", isNegated = isTest && take("not");
      std::string name = readName();
      ArgumentList arguments = readArguments();
      value = isTest ? application(applyTest, name, std::move(value), std::move(arguments))
                     : application(applyFilter, name, std::move(value), std::move(arguments));
      if (isNegated)
        value = negation(std::move(value));
    }
    return value;
  }

  /// There are none unless a parenthesis comes next.
  ArgumentList readArguments() {
    // The name is empty for a positional argument, and `**` for a mapping of them.
    std::vector<std::pair<std::string, Expression>> list;
    if (take("("))
      readItems(")", [&] {
        std::string name = sees("**") || sees("=", 1) ? pass() : "";
        take("=");
        list.emplace_back(name, readExpression());
      });
    return [list = std::move(list)](const Scope &scope) {
      Arguments arguments;
      for (const auto &[name, expression] : list) {
        Value value = expression(scope);
        if (name.empty())
          arguments.positional.push_back(value);
        else if (name == "**")
          arguments.named.append_range(value.dict());
        else
          arguments.named.emplace_back(name, value);
      }
      return arguments;
    };
  }

  Expression readSuffixes(Expression value) {
    for (;;) {
      if (take("[")) {
        value = readSubscript(std::move(value));
      } else if (sees("(")) {
        value = [value = std::move(value), arguments = readArguments()](const Scope &scope) {
          Value callee = value(scope);
          if (!callee.as<Function>())
            callee.refuse("a function");
          return (*callee.as<Function>())(arguments(scope));
        };
      } else if (!take(".")) {
        return value;
      } else if (std::string name = readName(); sees("(")) {
        value = application(callMethod, name, std::move(value), readArguments());
      } else {
        value = [value = std::move(value), name](const Scope &scope) {
          return value(scope).attribute(name);
        };
      }
    }
  }

  Expression readSubscript(Expression value) {
    std::vector<Expression> parts;
    do
      parts.push_back(sees(":") || sees("]") ? constant(nullptr) : readExpression());
    while (parts.size() < 3 && take(":"));
    expect("]");
    if (parts.size() == 2)
      parts.push_back(constant(nullptr));
    return [value = std::move(value), parts = std::move(parts)](const Scope &scope) {
      if (parts.size() == 1)
        return value(scope).item(parts[0](scope));
      return value(scope).slice(parts[0](scope), parts[1](scope), parts[2](scope));
    };
  }

  Expression readPrimary() {
    if (next().kind == String) {
      std::string text;
      while (next().kind == String)
        text += pass();
      return constant(text);
    }
    if (next().kind == Number && isJson(next().text))
      return constant(Value::fromJson(Json::parse(pass())));
    if (take("["))
      return readList("]", {});
    if (take("{"))
      return readDict();
    if (take("(")) {
      Expression first = readExpression();
      if (take(")"))
        return first;
      expect(",");
      return readList(")", {std::move(first)});
    }
    std::string name = readName();
    if (name == "true" || name == "True" || name == "false" || name == "False")
      return constant(name == "true" || name == "True");
    if (name == "none" || name == "None")
      return constant(nullptr);
    usesOfLoop += name == "loop";
    return [name](const Scope &scope) { return scope.lookUp(name); };
  }

  Expression readList(std::string_view close, std::vector<Expression> elements) {
    readItems(close, [&] { elements.push_back(readExpression()); });
    return [elements = std::move(elements)](const Scope &scope) {
      List list;
      for (const Expression &element : elements)
        list.push_back(element(scope));
      return list;
    };
  }

  Expression readDict() {
    std::vector<std::pair<Expression, Expression>> members;
    readItems("}", [&] {
      Expression key = readExpression();
      expect(":");
      members.emplace_back(std::move(key), readExpression());
    });
    return [members = std::move(members)](const Scope &scope) {
      Dict dict;
      for (const auto &[key, value] : members)
        assign(dict, key(scope).string(), value(scope));
      return dict;
    };
  }

  std::vector<Token> tokens;
  size_t position = 0;
  /// A loop's state takes longer to make than most bodies take to run.
  size_t usesOfLoop = 0;
};

} // namespace

Program::Program(std::string_view source) {
  renewBudget();
  run = [body = Parser(source).readTemplate()](Dict variables) {
    return capture(body, {.variables = std::move(variables)});
  };
}

std::string Program::render(const Json &variables, std::time_t now) const {
  renewBudget();
  Dict all = globalFunctions(now);
  all.append_range(Value::fromJson(variables).dict());
  return run(std::move(all));
}

} // namespace tenon::chat::jinja
