#include "compiler/hub/ProgressBar.h"

#include "runtime/Sizes.h"

#include <format>
#include <print>

#include <unistd.h>

namespace tenon::hub {

ProgressBar::ProgressBar(std::string label, uint64_t total)
    : label(std::move(label)), total(total), interactive(isatty(STDERR_FILENO)) {
  if (!interactive)
    std::println(stderr, "downloading {} ({})", this->label, formatBytes(total));
  update(0);
}

ProgressBar::~ProgressBar() {
  if (interactive)
    std::fputc('\n', stderr);
}

void ProgressBar::update(uint64_t done) {
  constexpr int width = 24;
  int permille = done >= total ? 1000 : static_cast<int>(done * 1000 / total);
  if (!interactive || permille == shownPermille)
    return;
  shownPermille = permille;
  std::print(stderr, "\r{:<32.32} [{:<{}}] {:5.1f}% of {}", label,
             std::string(permille * width / 1000, '='), width, permille / 10.0, formatBytes(total));
}

} // namespace tenon::hub
