#include "compiler/models/deepseek/EngramHash.h"

#include <array>
#include <bit>

namespace tenon::models {
namespace {

/// NumPy's default generator, which the reference draws from: PCG64, seeded by a SeedSequence.
class NumPyGenerator {
public:
  explicit NumPyGenerator(uint32_t seed) {
    std::array<uint32_t, 4> pool{seed};
    Stirrer stirIn{0x43b0d7e5, 0x931e8875};
    for (uint32_t &word : pool)
      word = stirIn(word);
    for (const uint32_t &from : pool)
      for (uint32_t &to : pool)
        if (&from != &to)
          to = fold(0xca01f9ddU * to - 0x4973f715U * stirIn(from));

    Stirrer stirOut{0x8b51f9dd, 0x58f38ded};
    std::array<uint64_t, 4> words{};
    for (size_t i = 0; i < 2 * words.size(); ++i)
      words[i / 2] |= uint64_t{stirOut(pool[i % pool.size()])} << (32 * (i % 2));
    increment = 2 * wide(words[2], words[3]) + 1;
    state = increment + wide(words[0], words[1]);
    advance();
  }

  /// Uniform in [0, bound), by Lemire's method.
  uint64_t below(uint64_t bound) {
    for (;;) {
      advance();
      uint64_t output = std::rotr(uint64_t(state >> 64U) ^ uint64_t(state), int(state >> 122U));
      Wide product = Wide{output} * bound;
      if (uint64_t(product) >= -bound % bound)
        return uint64_t(product >> 64U);
    }
  }

private:
  using Wide = unsigned __int128;

  struct Stirrer {
    uint32_t operator()(uint32_t value) {
      value ^= constant;
      constant *= multiplier;
      return fold(value * constant);
    }
    uint32_t constant, multiplier;
  };

  static uint32_t fold(uint32_t value) { return value ^ (value >> 16U); }
  static Wide wide(uint64_t high, uint64_t low) { return Wide{high} << 64U | low; }
  void advance() { state = state * wide(0x2360ED051FC65DA4, 0x4385DF649FCCF645) + increment; }

  Wide state, increment;
};

bool isPrime(int64_t number) {
  for (int64_t divisor = 2; divisor * divisor <= number; ++divisor)
    if (number % divisor == 0)
      return false;
  return number > 1;
}

} // namespace

std::vector<int64_t> consecutivePrimes(int64_t from, int64_t count) {
  std::vector<int64_t> primes;
  for (int64_t number = from; std::ssize(primes) < count; ++number)
    if (isPrime(number))
      primes.push_back(number);
  return primes;
}

std::vector<int64_t> engramMultipliers(int64_t layer, int64_t vocabulary, int64_t count) {
  NumPyGenerator generator(uint32_t(10007 * layer));
  std::vector<int64_t> multipliers(count);
  for (int64_t &multiplier : multipliers)
    multiplier = 2 * int64_t(generator.below(INT64_MAX / vocabulary / 2)) + 1;
  return multipliers;
}

} // namespace tenon::models
