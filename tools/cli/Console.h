// Results go to stdout, and everything else to stderr.
#pragma once

#include "runtime/Format.h"

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <vector>

namespace tenon::cli {

/// Flushes, and fails if stdout does not take the text.
void print(std::string_view text);

template <typename... Args>
void printLine(std::format_string<Args...> format, Args &&...args) {
  print(std::format(format, std::forward<Args>(args)...) + "\n");
}

void printJson(const nlohmann::ordered_json &value);

inline std::string figure(double value, int decimals) {
  return std::format("{:.{}f}", value, decimals);
}

using Table = std::vector<std::vector<std::string>>;

/// `alignment` has `<` or `>` for each column.
void printTable(const Table &rows, std::string_view alignment);

/// To stderr.
void report(std::string_view text);

} // namespace tenon::cli
