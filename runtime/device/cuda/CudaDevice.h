#pragma once

#include "runtime/device/Device.h"
#include "runtime/device/cuda/Gpus.h"

namespace tenon {

std::unique_ptr<Device> openGpu(const fb::TargetT &target, const Gpu &gpu);

} // namespace tenon
