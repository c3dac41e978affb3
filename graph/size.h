#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

namespace tarry {

using SizeId = std::int32_t;

/// Arithmetic on a graph's parameters, and the conditions under which a plan holds.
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

  std::vector<Formula> formulas;
  std::vector<Guard> guards;
};

class SizeTable;

/// A symbolic integer. The optimizer cannot read its value, only compare it, and every comparison leaves a
/// guard behind. A plan is therefore right for all sizes that would have led to the same decisions.
class Size {
 public:
  Size() = default;

  SizeId id() const { return id_; }
  /// The same formula, and so equal for all parameters. Leaves no guard.
  bool is(Size other) const { return id_ == other.id_; }
  bool is(std::int64_t constant) const;
  bool is_constant() const;
  /// The present value, which the plan is then tied to.
  std::int64_t specialize() const;
  /// The value, if it is a constant or the plan is tied to it already.
  std::optional<std::int64_t> known() const;
  /// The quotient, if the divisor's factors are among this one's. Leaves no guard.
  std::optional<Size> over(Size divisor) const;

  friend Size operator+(Size a, Size b);
  friend Size operator*(Size a, Size b);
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
  Size combine(Kind kind, Size a, Size b);
  bool guard(Kind comparison, Size a, Size b);

 private:
  friend class Size;
  struct Factors {
    std::int64_t coefficient = 1;
    std::vector<SizeId> symbols;  ///< Sorted.
  };
  void gather_factors(SizeId id, Factors& factors) const;
  Size multiply(const Factors& factors);
  Size intern(const SizeFormulas::Formula& formula);

  std::span<const std::int64_t> parameters_;
  SizeFormulas formulas_;
  std::vector<std::int64_t> values_;
  std::vector<bool> specialized_;
  std::map<SizeFormulas::Formula, SizeId> ids_;
};

}  // namespace tarry
