#include "compiler/models/Families.h"

namespace tenon::models {

void importModel(Import &source) {
  std::vector<std::pair<std::string_view, void (*)(Import &)>> builders;
  for (const Family &family :
       {deepSeekV4(), deepSeekV41(), gemma3(), gemma4(), laguna(), llama(), qwen3(), qwen3Moe()})
    for (std::string_view type : family.modelTypes)
      builders.emplace_back(type, family.build);
  source.config.choose("model_type", builders)(source);
  source.artifact.model = source.config.text("model_type");
}

} // namespace tenon::models
