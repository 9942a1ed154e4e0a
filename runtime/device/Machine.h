// What this machine can run.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tenon {

/// The target for this machine's first GPU, such as `sm_90a`, or else `cpu`.
std::string defaultTarget();

/// The highest x86-64 level that this processor has, such as `x86-64-v3`.
std::string_view hostArchitecture();

/// Whether this processor runs code made for an x86-64 level.
bool hostRuns(std::string_view architecture);

/// Cores that this process may use, within its affinity mask and its container's quota.
int usableCores();

/// Bytes that this process can still use without swapping or passing its container's limit.
int64_t availableMemory();

} // namespace tenon
