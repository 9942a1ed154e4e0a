#pragma once

#include "compiler/import/Import.h"

namespace tenon::models {

Family deepSeekV4();
Family deepSeekV41();
Family gemma3();
Family gemma4();
Family laguna();
Family llama();
Family qwen3();
Family qwen3Moe();

/// Builds the model of the family that the config's `model_type` names.
void importModel(Import &source);

} // namespace tenon::models
