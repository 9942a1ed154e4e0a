#pragma once

#include <cstdint>
#include <string>

namespace tenon::hub {

/// Shows one download on stderr: as a bar on a terminal, else as a single line.
class ProgressBar {
public:
  ProgressBar(std::string label, uint64_t total);
  ProgressBar(const ProgressBar &) = delete;
  ProgressBar &operator=(const ProgressBar &) = delete;
  ~ProgressBar();

  void update(uint64_t done);

private:
  std::string label;
  uint64_t total;
  bool interactive;
  int shownPermille = -1;
};

} // namespace tenon::hub
