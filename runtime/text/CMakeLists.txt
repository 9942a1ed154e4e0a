# Static or header-only, since `tenon` is copied to machines that have none of them.
find_library(PCRE2_LIBRARY libpcre2-8.a REQUIRED)
find_library(UTF8PROC_LIBRARY libutf8proc.a REQUIRED)
find_path(RAPIDJSON_INCLUDE_DIR rapidjson/reader.h REQUIRED)
find_package(tsl-robin-map REQUIRED)

add_library(tenon_text STATIC
  AddedTokens.cpp Bpe.cpp ByteAlphabet.cpp Chat.cpp CompressedVocabulary.cpp Detokenizer.cpp
  JsonNode.cpp Normalizer.cpp PreTokenizer.cpp Regex.cpp ReplyParser.cpp SyntheticTokenizer.cpp
  Tokenizer.cpp Unicode.cpp
  chat/ChatMl.cpp chat/Cursor.cpp chat/DeepSeekV3.cpp chat/DeepSeekV4.cpp chat/Gemma3.cpp
  chat/Gemma4.cpp chat/Json.cpp chat/Laguna.cpp chat/Llama3.cpp chat/Prompt.cpp chat/Style.cpp
  chat/Template.cpp chat/Witness.cpp
  chat/jinja/Budget.cpp chat/jinja/Lexer.cpp chat/jinja/Library.cpp chat/jinja/Program.cpp
  chat/jinja/Value.cpp)
target_include_directories(tenon_text SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR})
target_link_libraries(tenon_text
  PUBLIC tenon_base
  PRIVATE tenon_files ${PCRE2_LIBRARY} ${UTF8PROC_LIBRARY} tsl::robin_map)
# These archives can only go into a shared library if it does not export their symbols.
target_link_options(tenon_text INTERFACE LINKER:--exclude-libs,libpcre2-8.a:libutf8proc.a)
