// Anyone may have written a template, so each thread has a budget of time, memory and stack for it.
#pragma once

#include <cstddef>

namespace tenon::chat::jinja {

void renewBudget();

/// A step is a statement, an element or a few bytes. Fails once too many were taken.
void spend(size_t steps = 1);
inline void spendBytes(size_t bytes) { spend(bytes / 16); }

/// These fail on a size that no prompt needs. Steps alone would let one value take gigabytes.
void checkTextSize(size_t bytes);
void checkListSize(size_t elements);

} // namespace tenon::chat::jinja
