#pragma once

#include "runtime/device/Device.h"

namespace tenon {

std::unique_ptr<Device> openCpu(const fb::TargetT &target, int threads);

} // namespace tenon
