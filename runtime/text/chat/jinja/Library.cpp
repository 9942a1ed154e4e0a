#include "runtime/text/chat/jinja/Library.h"

#include "runtime/Error.h"
#include "runtime/text/Unicode.h"
#include "runtime/text/chat/jinja/Budget.h"

#include <algorithm>
#include <iomanip>
#include <ranges>
#include <sstream>

namespace tenon::chat::jinja {
namespace {

[[noreturn]] void unknown(std::string_view kind, std::string_view name) {
  fail("Tenon does not know the {} '{}' in this form", kind, name);
}

bool isGiven(const Value &argument) {
  return argument.isDefined() && !argument.as<std::nullptr_t>();
}

Value strip(std::string_view text, const Value &characters, bool front, bool back) {
  auto drop = [&](char32_t (*pop)(std::string_view &)) {
    for (std::string_view rest = text; !rest.empty(); text = rest) {
      char32_t character = pop(rest);
      std::string bytes;
      text::appendUtf8(bytes, character);
      if (isGiven(characters) ? !characters.string().contains(bytes)
                              : !text::isPythonSpace(character))
        return;
    }
  };
  if (front)
    drop(text::popFront);
  if (back)
    drop(text::popBack);
  return text;
}

List split(std::string_view text, std::string_view separator, const Value &most) {
  if (separator.empty())
    fail("it splits at an empty string");
  List parts;
  for (int64_t left = isGiven(most) ? most.integer() : -1; left != 0; left -= left > 0) {
    size_t at = text::search(text, separator);
    if (at == std::string_view::npos)
      break;
    parts.emplace_back(text.substr(0, at));
    checkListSize(parts.size());
    text.remove_prefix(at + separator.size());
  }
  parts.emplace_back(text);
  return parts;
}

Value join(const List &parts, const Value &separator) {
  return joined(parts | std::views::transform([&](const Value &part) {
                  spendBytes(separator.text().size());
                  return part.text();
                }),
                separator.text());
}

Value replace(std::string_view text, const Arguments &arguments) {
  List given = arguments.bind({"old", "new"});
  return join(split(text, given[0].string(), {}), given[1].string());
}

List pairs(const Dict &dict) {
  List all;
  for (const auto &[key, value] : dict)
    all.emplace_back(List{key, value});
  return all;
}

/// Jinja sorts without regard to case.
List sortedBy(const List &elements, const Value &field) {
  std::vector<std::pair<Value, Value>> keyed;
  for (const Value &element : elements) {
    Value key = element.item(field);
    if (key.as<std::string>())
      key = text::toLower(key.string());
    keyed.emplace_back(key, element);
  }
  std::ranges::stable_sort(keyed, std::less(), &std::pair<Value, Value>::first);
  return keyed | std::views::values | std::ranges::to<List>();
}

Value upper(std::string_view text) {
  if (std::ranges::any_of(text, [](unsigned char c) { return c > 127; }))
    unknown("filter", "upper");
  return text::toUpperAscii(text);
}

/// The `tojson` of transformers.
Value jsonFilter(const Value &value, const Arguments &arguments) {
  constexpr int64_t kMaxIndent = 8;
  List given = arguments.bind({"ensure_ascii", "indent"});
  std::optional<size_t> indent;
  if (isGiven(given[1]))
    indent = given[1].integer();
  if (given[0].isTrue() || indent > kMaxIndent)
    unknown("filter", "tojson");
  return toJson(value.json(), indent);
}

Value map(List all, const Arguments &arguments) {
  List given = arguments.bind({"filter", "attribute"});
  for (Value &element : all)
    element =
        given[0].isDefined() ? applyFilter(given[0].string(), element, {}) : element.item(given[1]);
  return Value::generator(std::move(all));
}

Value selectByAttribute(const Value &value, const List &given) {
  Arguments forTest{given | std::views::drop(2) | std::ranges::to<List>()};
  List kept = value.elements();
  std::erase_if(kept, [&](const Value &element) {
    return !applyTest(given[1].string(), element.item(given[0]), forTest);
  });
  return Value::generator(std::move(kept));
}

Value range(const Arguments &arguments) {
  constexpr size_t kMaxLength = 100000;
  List given = arguments.bind({"start", "stop", "step"});
  if (!given[1].isDefined())
    given = {int64_t{0}, given[0], {}};
  Value step = given[2].isDefined() ? given[2] : int64_t{1};
  List all;
  for (Value i = given[0]; step.integer() > 0 ? i < given[1] : given[1] < i; i = i + step) {
    if (all.size() == kMaxLength)
      fail("it has a range of more than {} numbers", kMaxLength);
    all.push_back(i);
  }
  return all;
}

Dict gather(const Arguments &arguments) {
  Dict all;
  for (const Value &initial : arguments.positional)
    all = initial.dict();
  for (const auto &[key, value] : arguments.named)
    assign(all, key, value);
  return all;
}

} // namespace

Value applyFilter(std::string_view name, const Value &value, const Arguments &arguments) {
  const List &positional = arguments.positional;
  if (name == "default") {
    List given = arguments.bind({"default_value", "boolean"});
    if (given[1].isTrue() ? value.isTrue() : value.isDefined())
      return value;
    return given[0].isDefined() ? given[0] : "";
  }
  if (name == "join")
    return join(value.elements(), arguments.bind({"d"})[0]);
  if (name == "map")
    return map(value.elements(), arguments);
  if (name == "replace")
    return replace(value.text(), arguments);
  if (name == "sort" && positional.empty() && !arguments.named.empty())
    return sortedBy(value.elements(), arguments.bind({"attribute"})[0]);
  if (name == "tojson")
    return jsonFilter(value, arguments);
  if (name == "trim")
    return strip(value.text(), arguments.bind({"chars"})[0], true, true);
  if (!arguments.named.empty())
    unknown("filter", name);
  if (name == "selectattr" && positional.size() >= 2)
    return selectByAttribute(value, positional);
  if (!positional.empty())
    unknown("filter", name);
  if (name == "dictsort")
    return sortedBy(pairs(value.dict()), int64_t{0});
  if (name == "first" || name == "last")
    return Value(value.elements()).item(int64_t{name == "first" ? 0 : -1});
  if (name == "items")
    return Value::generator(value.isDefined() ? pairs(value.dict()) : List());
  if (name == "length")
    return value.length();
  if (name == "list")
    return value.elements();
  if (name == "string")
    return value.text();
  if (name == "upper")
    return upper(value.text());
  unknown("filter", name);
}

bool applyTest(std::string_view name, const Value &value, const Arguments &arguments) {
  if (name == "equalto" || name == "eq" || name == "==")
    return value == arguments.bind({"other"})[0];
  if (name == "defined" || name == "undefined")
    return value.isDefined() == (name == "defined");
  if (name == "true" || name == "false")
    return value.as<bool>() && value.isTrue() == (name == "true");
  if (name == "boolean")
    return value.as<bool>();
  if (name == "integer")
    return value.as<int64_t>() || value.as<uint64_t>();
  if (name == "iterable" || name == "sequence")
    return !value.isDefined() || value.as<std::string>() || value.as<List>() || value.as<Dict>();
  if (name == "mapping")
    return value.as<Dict>();
  if (name == "none")
    return value.as<std::nullptr_t>();
  if (name == "string")
    return value.as<std::string>();
  unknown("test", name);
}

Value callMethod(std::string_view name, const Value &value, const Arguments &arguments) {
  if (name == "get") {
    List given = arguments.bind({"key", "default"});
    const Dict &members = value.dict();
    if (const Value *found =
            given[0].as<std::string>() ? find(members, given[0].string()) : nullptr)
      return *found;
    return arguments.positional.size() > 1 ? given[1] : nullptr;
  }
  if (name == "items")
    return pairs(value.dict());
  if (name == "startswith")
    return value.string().starts_with(arguments.bind({"prefix"})[0].string());
  if (name == "endswith")
    return value.string().ends_with(arguments.bind({"suffix"})[0].string());
  if (name == "strip" || name == "lstrip" || name == "rstrip")
    return strip(value.string(), arguments.bind({"chars"})[0], name != "rstrip", name != "lstrip");
  if (name == "replace")
    return replace(value.string(), arguments);
  if (name == "split") {
    List given = arguments.bind({"sep", "maxsplit"});
    return split(value.string(), given[0].string(), given[1]);
  }
  unknown("method", name);
}

Value applyOperator(std::string_view symbol, const Value &left, const Value &right) {
  if (symbol == "==" || symbol == "!=")
    return (left == right) == (symbol == "==");
  if (symbol == "<" || symbol == ">=")
    return (left < right) == (symbol == "<");
  if (symbol == ">" || symbol == "<=")
    return (right < left) == (symbol == ">");
  if (symbol == "in" || symbol == "not")
    return right.contains(left) == (symbol == "in");
  if (symbol == "+")
    return left + right;
  if (symbol == "~")
    return left.text() + right.text();
  if (symbol == "-" && right.integer() != INT64_MIN)
    return left + -right.integer();
  if (symbol == "%" && right.integer() > 0) {
    int64_t remainder = left.integer() % right.integer();
    return remainder < 0 ? remainder + right.integer() : remainder;
  }
  unknown("operator", symbol);
}

Dict globalFunctions(std::time_t now) {
  return {{"range", Function(range)},
          {"dict", Function(gather)},
          {"namespace", Function([](const Arguments &given) { return Namespace{gather(given)}; })},
          {"raise_exception", Function([](const Arguments &given) -> Value {
             fail("it says: {}", given.bind({"message"})[0].text());
           })},
          {"strftime_now", Function([now](const Arguments &given) {
             return formatTime(now, given.bind({"format"})[0].string());
           })}};
}

std::string formatTime(std::time_t time, const std::string &format) {
  std::tm date;
  localtime_r(&time, &date);
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text << std::put_time(&date, format.c_str());
  return text.str();
}

} // namespace tenon::chat::jinja
