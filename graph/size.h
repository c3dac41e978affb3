#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

// Symbolic sizes with guards. A plan is made for one set of sizes, and reused for others. So the optimizer
// works on formulas over the graph's parameters. It cannot read one, only compare it, and each comparison is
// answered from the present sizes and recorded as a guard. Any sizes that pass the guards would have led to
// the same decisions, so the plan is right for them by construction.
//
//   with m = 6 and n = 4      result                 guard
//   m * n                     the formula m * n
//   m * n < 100               true                   m * n < 100
//   (m * n) / n               the formula m
//   n.specialize()            4                      n == 4
//
// Each guard narrows the sizes that a plan serves, so compare only when the answer matters. `is`, `known` and
// `over` look at the formulas alone, and leave none.

namespace tarry {

using SizeId = std::int32_t;

/// What a plan keeps of its sizes: the formulas, operands first, and the guards.
struct SizeFormulas {
  enum class Kind : std::uint8_t { Constant, Parameter, Add, Multiply, Divide, Minimum, Less, Equal };
  struct Formula {
    Kind kind;
    std::int64_t a;  ///< A constant, a parameter's position, or an earlier formula.
    std::int64_t b;
    friend auto operator<=>(const Formula&, const Formula&) = default;
  };
  struct Guard {
    SizeId condition;
    bool outcome;
  };

  /// Fills `values`, by `SizeId`, and tells whether every guard holds.
  bool evaluate(std::span<const std::int64_t> parameters, std::vector<std::int64_t>& values) const;

  /// Makes another's guards, on the same parameters, conditions of these too.
  void add_guards_of(const SizeFormulas& other);

  std::vector<Formula> formulas;
  std::vector<Guard> guards;
};

class SizeTable;

/// A symbolic integer. Its comparison operators leave guards.
class Size {
 public:
  Size() = default;

  SizeId id() const { return id_; }
  /// Whether the two are the same formula, and so equal for all parameters. False proves nothing.
  bool is(Size other) const { return id_ == other.id_; }
  bool is(std::int64_t constant) const;
  bool is_constant() const;
  /// Returns the present value, and guards that it never changes.
  std::int64_t specialize() const;
  /// The value, if it is a constant, is specialised already, or is a product of such sizes.
  std::optional<std::int64_t> known() const;
  /// The exact quotient, if the divisor's factors are among this one's: `6 * m * n` over `2 * n` is `3 * m`.
  std::optional<Size> over(Size divisor) const;

  friend Size operator+(Size a, Size b);
  friend Size operator*(Size a, Size b);
  /// Rounds towards zero. The divisor must be positive.
  friend Size operator/(Size a, Size b);
  friend Size min(Size a, Size b);
  friend bool operator<(Size a, Size b);
  friend bool operator==(Size a, Size b);

  friend Size operator+(Size a, std::int64_t b) { return a + a.constant(b); }
  friend Size operator*(Size a, std::int64_t b) { return a * a.constant(b); }
  friend Size operator/(Size a, std::int64_t b) { return a / a.constant(b); }
  friend Size operator-(Size a) { return a * -1; }
  friend Size operator-(Size a, Size b) { return a + -b; }
  friend Size operator-(Size a, std::int64_t b) { return a + -b; }
  friend Size min(Size a, std::int64_t b) { return min(a, a.constant(b)); }
  friend bool operator<=(Size a, Size b) { return !(b < a); }
  friend bool operator>=(Size a, Size b) { return !(a < b); }
  friend bool operator<(Size a, std::int64_t b) { return a < a.constant(b); }
  friend bool operator>(Size a, std::int64_t b) { return a.constant(b) < a; }
  friend bool operator<=(Size a, std::int64_t b) { return !(a > b); }
  friend bool operator>=(Size a, std::int64_t b) { return !(a < b); }
  friend bool operator==(Size a, std::int64_t b) { return a == a.constant(b); }

 private:
  friend class SizeTable;
  Size(SizeTable* table, SizeId id) : table_(table), id_(id) {}
  Size constant(std::int64_t value) const;

  SizeTable* table_ = nullptr;
  SizeId id_ = 0;
};

/// Owns the sizes of one plan while it is built. Equal formulas share an id, and so do products of the
/// same factors in any order.
class SizeTable {
 public:
  explicit SizeTable(std::span<const std::int64_t> parameters) : parameters_(parameters) {}
  SizeTable(const SizeTable&) = delete;
  SizeTable& operator=(const SizeTable&) = delete;

  Size constant(std::int64_t value) { return intern({Kind::Constant, value, 0}); }
  Size parameter(int position) { return intern({Kind::Parameter, position, 0}); }

  Size operator[](SizeId id) { return {this, id}; }
  Size product(std::span<const Size> sizes);

  const SizeFormulas& formulas() const { return formulas_; }

  using Kind = SizeFormulas::Kind;
  /// An arithmetic formula, simplified.
  Size combine(Kind kind, Size a, Size b);
  /// Compares the present values, and guards the outcome unless it is the same for all parameters.
  bool guard(Kind comparison, Size a, Size b);

 private:
  friend class Size;
  /// The canonical form of a product.
  struct Factors {
    std::int64_t coefficient = 1;
    std::vector<SizeId> symbols;  ///< Sorted.
  };
  void gather_factors(SizeId id, Factors& factors) const;
  Size multiply(const Factors& factors);
  Size intern(const SizeFormulas::Formula& formula);

  std::span<const std::int64_t> parameters_;
  SizeFormulas formulas_;
  std::vector<std::int64_t> values_;  ///< Of each formula, at the present parameters.
  std::vector<bool> specialized_;
  std::map<SizeFormulas::Formula, SizeId> ids_;
};

}  // namespace tarry
