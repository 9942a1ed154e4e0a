#include "runtime/text/AddedTokens.h"

#include "runtime/text/Unicode.h"

#include <algorithm>

namespace tenon::text {
namespace {

size_t edge(size_t node, uint8_t byte) { return node << 8 | byte; }

bool touchesWord(std::string_view before, std::string_view after) {
  return (!before.empty() && isWordCharacter(popBack(before))) ||
         (!after.empty() && isWordCharacter(popFront(after)));
}

} // namespace

void AddedTokenFinder::add(std::string_view pattern, const AddedToken &token) {
  size_t node = 0;
  for (uint8_t byte : pattern) {
    auto [next, isNew] = edges.try_emplace(edge(node, byte), nodes.size());
    if (isNew)
      nodes.push_back(nullptr);
    node = next->second;
  }
  nodes[node] = &token;
}

std::pair<const AddedToken *, size_t> AddedTokenFinder::matchStart(std::string_view text) const {
  std::pair<const AddedToken *, size_t> longest{nullptr, 0};
  for (size_t node = 0, length = 0; length < text.size();) {
    auto next = edges.find(edge(node, text[length++]));
    if (next == edges.end())
      break;
    node = next->second;
    if (nodes[node])
      longest = {nodes[node], length};
  }
  return longest;
}

void AddedTokenFinder::encode(std::string_view text, const Filter &accepts,
                              const std::function<void(std::string_view)> &encodeText,
                              std::vector<int32_t> &ids) const {
  size_t done = 0;
  for (size_t at = 0; at < text.size();) {
    auto [token, length] = matchStart(text.substr(at));
    size_t begin = at;
    at += std::max<size_t>(length, 1);
    if (!token || !accepts(*token) ||
        (token->singleWord && touchesWord(text.substr(0, begin), text.substr(at))))
      continue;
    std::string_view before = text.substr(done, begin - std::min(begin, done));
    if (token->stripsLeft)
      before = trimBack(before);
    if (!before.empty())
      encodeText(before);
    ids.push_back(token->id);
    done = token->stripsRight ? text.size() - trimFront(text.substr(at)).size() : at;
  }
  if (done < text.size())
    encodeText(text.substr(done));
}

} // namespace tenon::text
