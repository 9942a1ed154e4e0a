#include "runtime/text/chat/jinja/Budget.h"

#include "runtime/Error.h"

namespace tenon::chat::jinja {
namespace {

// A few seconds, which is enough for 5000 messages in the templates that take quadratic time.
constexpr size_t kMaxSteps = size_t{1} << 26;
constexpr ptrdiff_t kMaxStackBytes = 1 << 20;
constexpr size_t kMaxTextBytes = size_t{64} << 20;
constexpr size_t kMaxElements = size_t{1} << 20;

thread_local size_t stepsLeft;
thread_local const char *stackStart;

} // namespace

void renewBudget() {
  stepsLeft = kMaxSteps;
  stackStart = static_cast<const char *>(__builtin_frame_address(0));
}

void spend(size_t steps) {
  if (steps > stepsLeft)
    fail("it takes too many steps");
  stepsLeft -= steps;
  if (stackStart - static_cast<const char *>(__builtin_frame_address(0)) > kMaxStackBytes)
    fail("it nests too deeply");
}

void checkTextSize(size_t bytes) {
  if (bytes > kMaxTextBytes)
    fail("it makes a text of more than {} MiB", kMaxTextBytes >> 20);
}

void checkListSize(size_t elements) {
  if (elements > kMaxElements)
    fail("it makes a list of more than {} elements", kMaxElements);
}

} // namespace tenon::chat::jinja
