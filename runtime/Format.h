#pragma once

#include <format>
#include <ranges>
#include <string>

namespace tenon {

/// The items, each formatted by `format`, with `separator` between them.
template <std::ranges::input_range Items>
std::string joined(Items &&items, std::string_view separator = ", ",
                   std::format_string<std::ranges::range_value_t<Items> &> format = "{}") {
  std::string text;
  std::string_view before;
  for (std::ranges::range_value_t<Items> item : items) {
    text.append(before).append(std::format(format, item));
    before = separator;
  }
  return text;
}

} // namespace tenon
