#pragma once

#include <bit>
#include <cstdint>

namespace tarry {

/// A set of small integers in one word. It iterates in increasing order.
template <class Word>
class BitSet {
 public:
  static constexpr int kCapacity = 8 * sizeof(Word);

  constexpr BitSet() = default;
  static constexpr BitSet of(int member) { return BitSet(std::uint64_t{1} << member); }
  static constexpr BitSet below(int count) { return BitSet(count == 0 ? 0 : ~0ULL >> (64 - count)); }

  constexpr Word bits() const { return bits_; }
  constexpr bool empty() const { return bits_ == 0; }
  constexpr int size() const { return std::popcount(bits_); }
  constexpr int first() const { return std::countr_zero(bits_); }
  constexpr int last() const { return kCapacity - 1 - std::countl_zero(bits_); }
  constexpr bool has(int member) const { return (bits_ >> member & 1) != 0; }
  constexpr bool within(BitSet other) const { return (*this - other).empty(); }
  constexpr bool meets(BitSet other) const { return !(*this & other).empty(); }
  /// Each member plus `count`.
  constexpr BitSet raised(int count) const { return BitSet(std::uint64_t{bits_} << count); }

  constexpr void add(int member) { *this |= of(member); }
  constexpr void remove(int member) { *this = *this - of(member); }
  constexpr BitSet& operator|=(BitSet other) { return *this = *this | other; }
  constexpr BitSet& operator&=(BitSet other) { return *this = *this & other; }
  friend constexpr BitSet operator|(BitSet a, BitSet b) { return BitSet(a.bits_ | b.bits_); }
  friend constexpr BitSet operator&(BitSet a, BitSet b) { return BitSet(a.bits_ & b.bits_); }
  friend constexpr BitSet operator-(BitSet a, BitSet b) { return BitSet(a.bits_ & ~b.bits_); }
  friend constexpr auto operator<=>(const BitSet&, const BitSet&) = default;

  // The set is its own iterator: what is left to visit.
  constexpr BitSet begin() const { return *this; }
  constexpr BitSet end() const { return {}; }
  constexpr int operator*() const { return first(); }
  constexpr void operator++() { bits_ &= bits_ - 1; }

 private:
  explicit constexpr BitSet(std::uint64_t bits) : bits_(static_cast<Word>(bits)) {}

  Word bits_ = 0;
};

}  // namespace tarry
