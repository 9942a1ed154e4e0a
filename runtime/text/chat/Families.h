#pragma once

#include "runtime/text/chat/Style.h"
#include "runtime/text/chat/Template.h"

namespace tenon::chat {

using StylePtr = std::shared_ptr<const Style>;

// Each family in its plain form, and in the variant that a template writes. That is a guess
// from its phrases, which `Witness` then checks.

StylePtr chatMl();
StylePtr chatMl(const Template &source);

StylePtr llama3();
StylePtr llama3(const Template &source);

StylePtr gemma3();
StylePtr gemma3(const Template &source);
StylePtr gemma4(const Template &source);

StylePtr deepSeekV3(const Template &source);
StylePtr deepSeekV4();
StylePtr deepSeekV41();
StylePtr deepSeekV4(const Template &source);

StylePtr laguna(const Template &source);

} // namespace tenon::chat
