tenon_mlir_library(tenon_models
  SOURCES Families.cpp Gemma3.cpp Gemma4.cpp Laguna.cpp Llama.cpp Qwen3.cpp Qwen3Moe.cpp
    deepseek/Base.cpp deepseek/Dspark.cpp deepseek/EngramHash.cpp deepseek/Layers.cpp
    deepseek/Release.cpp deepseek/Settings.cpp deepseek/Sizes.cpp deepseek/V4.cpp deepseek/V41.cpp
  LINK tenon_import tenon_text)
