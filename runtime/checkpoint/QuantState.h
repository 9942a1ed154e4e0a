// The JSON that bitsandbytes stores beside a 4-bit matrix. Its length and its offset differ from
// one fine-tune to the next, so it is read when weights are bound.
#pragma once

#include "runtime/checkpoint/SafetensorsWriter.h"

namespace tenon {

/// The names of such records end with this and `nf4` or `fp4`.
constexpr std::string_view kQuantStateSuffix = ".quant_state.bitsandbytes__";

/// The name for the other kind of codebook, whose matrices have the same layout.
std::string otherQuantState(const std::string &name);

/// The offset of the nested scales. Fails unless the record agrees with `shape`.
float readQuantState(std::string_view text, const std::string &name, const Shape &shape);

OutputTensor quantStateTensor(const std::string &name, const Shape &shape, float offset);

} // namespace tenon
