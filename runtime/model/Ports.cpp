#include "runtime/model/Ports.h"

#include "runtime/Error.h"
#include "runtime/artifact/Tensors.h"

namespace tenon {
namespace {

bool matches(const fb::PortT &port, std::string_view name, fb::Element element, int64_t count) {
  return port.name == name && port.element == element &&
         rowBytes(port) == count * unitBytes(element);
}

bool takesTokens(const fb::ArtifactT &artifact) {
  return artifact.vocabulary > 0 && artifact.inputs.size() == 1 &&
         matches(*artifact.inputs[0], kTokensPort, fb::Element::I32, 1);
}

} // namespace

size_t findOutput(const fb::ArtifactT &artifact, std::string_view name, fb::Element element,
                  int64_t count) {
  for (size_t i = 0; i < artifact.outputs.size(); ++i)
    if (matches(*artifact.outputs[i], name, element, count))
      return i;
  fail("this is not a language model: it has no output '{}' with rows of {}. Use `tenon eval`.",
       name, storedType(element, {count}).describe());
}

bool isLanguageModel(const fb::ArtifactT &artifact) {
  return takesTokens(artifact) && std::ranges::any_of(artifact.outputs, [](const auto &port) {
           return matches(*port, kSampledPort, fb::Element::I32, 1);
         });
}

void requireTokenInput(const fb::ArtifactT &artifact) {
  if (!takesTokens(artifact))
    fail("this is not a language model: its input is not just token ids. Use `tenon eval`.");
}

size_t logitsOutput(const fb::ArtifactT &artifact) {
  return findOutput(artifact, kLogitsPort, fb::Element::F32, artifact.vocabulary);
}

size_t sampledOutput(const fb::ArtifactT &artifact) {
  return findOutput(artifact, kSampledPort, fb::Element::I32, 1);
}

void checkTokens(const fb::ArtifactT &artifact, std::span<const int32_t> tokens) {
  for (size_t i = 0; i < tokens.size(); ++i)
    if (tokens[i] < 0 || tokens[i] >= artifact.vocabulary)
      fail("token id {} at index {} is out of range: the vocabulary has {} tokens", tokens[i], i,
           artifact.vocabulary);
}

} // namespace tenon
