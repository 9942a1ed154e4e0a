#include "tools/cli/Console.h"

#include "runtime/Error.h"

#include <nlohmann/json.hpp>

#include <cerrno>
#include <cstring>

namespace tenon::cli {

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    fail("cannot write to standard output: {}", std::strerror(errno));
}

void printJson(const nlohmann::ordered_json &value) {
  // A path need not be UTF-8.
  printLine("{}", value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

void printTable(const Table &rows, std::string_view alignment) {
  std::vector<size_t> widths(alignment.size());
  for (const auto &row : rows)
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], row[i].size());
  for (const auto &row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      std::string gap(widths[i] - row[i].size(), ' ');
      line += "  " + (alignment[i] == '<' ? row[i] + gap : gap + row[i]);
    }
    printLine("{}", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

void report(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

} // namespace tenon::cli
