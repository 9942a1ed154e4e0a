#include "runtime/text/chat/Template.h"

#include "runtime/Error.h"
#include "runtime/text/Regex.h"
#include "runtime/text/Unicode.h"
#include "runtime/text/chat/jinja/Lexer.h"

namespace tenon::chat {

Template::Template(std::string_view source) {
  text::checkUtf8(source);
  text = text::replaceAll(jinja::normalizeLineEnds(source), "\\n", "\n");
  text = text::replaceAll(text, "\\'", "'");
  text = text::replaceAll(text, "\\\"", "\"");
}

std::string Template::match(std::string_view pattern) const {
  return std::string(text::Regex(pattern).find(text).value_or(""));
}

Template Template::replyPart() const {
  size_t at = text.rfind("add_generation_prompt");
  return Template(at == std::string::npos ? text : text.substr(at));
}

void refuseTemplate(std::string_view reason) {
  fail("cannot chat with this model: its chat template {}. Write the formatted prompt yourself",
       reason);
}

} // namespace tenon::chat
