#include "runtime/text/Normalizer.h"

#include "runtime/Error.h"
#include "runtime/text/Unicode.h"

namespace tenon::text {
namespace {

std::string replaceMatches(std::string_view text, const Regex &pattern, std::string_view content) {
  std::string result;
  size_t done = 0;
  while (std::optional<std::string_view> match = pattern.find(text, done)) {
    size_t begin = match->data() - text.data();
    result.append(text.substr(done, begin - done)).append(content);
    done = begin + match->size();
  }
  return result.append(text.substr(done));
}

Normalizer::Step readStep(JsonNode config) {
  using enum NormalForm;
  std::string_view type = config.type();
  for (auto [name, form] : {std::pair{"NFC", Nfc}, {"NFD", Nfd}, {"NFKC", Nfkc}, {"NFKD", Nfkd}})
    if (type == name)
      return [form](std::string_view text) { return toNormalForm(text, form); };
  if (type == "Prepend")
    return [prefix = std::string(config["prepend"].string())](std::string_view text) {
      return text.empty() ? std::string() : std::string(prefix).append(text);
    };
  if (type == "Replace")
    return [pattern = config["pattern"].pattern(),
            content = std::string(config["content"].string())](std::string_view text) {
      return replaceMatches(text, pattern, content);
    };
  fail("the normalizer '{}' is not supported", type);
}

} // namespace

Normalizer::Normalizer(JsonNode config) {
  for (JsonNode step : config.steps("normalizers"))
    steps.push_back(readStep(step));
}

std::string Normalizer::normalize(std::string_view text) const {
  std::string result(text);
  for (const Step &step : steps)
    result = step(result);
  return result;
}

} // namespace tenon::text
