#include "runtime/Hash.h"

#include "runtime/Format.h"

// OpenSSL's newer interface would link megabytes of providers.
#define OPENSSL_API_COMPAT 10101
#include <openssl/sha.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>

namespace tenon {

uint64_t xxh3(std::string_view bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

struct Hasher::State : XXH3_state_t {};

Hasher::Hasher() : state(std::make_shared<State>()) { XXH3_64bits_reset(state.get()); }

void Hasher::add(std::string_view bytes) {
  XXH3_64bits_update(state.get(), bytes.data(), bytes.size());
}

uint64_t Hasher::value() const { return XXH3_64bits_digest(state.get()); }

std::string sha256Hex(std::string_view bytes) {
  SHA256_CTX context;
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest;
  SHA256_Init(&context);
  SHA256_Update(&context, bytes.data(), bytes.size());
  SHA256_Final(digest.data(), &context);
  return joined(digest, "", "{:02x}");
}

} // namespace tenon
