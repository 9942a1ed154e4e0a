tenon_mlir_library(tenon_models
  SOURCES Families.cpp Gemma3.cpp Gemma4.cpp Laguna.cpp Llama.cpp Qwen3.cpp
    deepseek_v41/EngramHash.cpp deepseek_v41/Model.cpp deepseek_v41/Release.cpp
    deepseek_v41/Settings.cpp
  LINK tenon_import tenon_text)
