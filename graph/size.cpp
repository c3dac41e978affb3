#include "graph/size.h"

#include <algorithm>
#include <array>

namespace tarry {
namespace {

using Kind = SizeFormulas::Kind;

// Formulas are evaluated before their guards are checked, so none may trap, whatever its operands.
std::int64_t calculate(Kind kind, std::int64_t a, std::int64_t b) {
  const auto wrap = [](std::int64_t value) { return static_cast<std::uint64_t>(value); };
  switch (kind) {
    case Kind::Add: return static_cast<std::int64_t>(wrap(a) + wrap(b));
    case Kind::Multiply: return static_cast<std::int64_t>(wrap(a) * wrap(b));
    case Kind::Divide: return b > 0 ? a / b : 0;
    case Kind::Minimum: return std::min(a, b);
    case Kind::Less: return a < b ? 1 : 0;
    default: return a == b ? 1 : 0;
  }
}

std::int64_t value_of(const SizeFormulas::Formula& formula, std::span<const std::int64_t> parameters,
                      const std::vector<std::int64_t>& earlier) {
  if (formula.kind == Kind::Constant) return formula.a;
  if (formula.kind == Kind::Parameter) return parameters[formula.a];
  return calculate(formula.kind, earlier[formula.a], earlier[formula.b]);
}

}  // namespace

bool SizeFormulas::evaluate(std::span<const std::int64_t> parameters,
                            std::vector<std::int64_t>& values) const {
  values.resize(formulas.size());
  for (std::size_t id = 0; id < formulas.size(); ++id)
    values[id] = value_of(formulas[id], parameters, values);
  return std::ranges::all_of(guards,
                             [&](Guard guard) { return (values[guard.condition] != 0) == guard.outcome; });
}

void SizeFormulas::add_guards_of(const SizeFormulas& other) {
  const auto first = static_cast<SizeId>(formulas.size());
  for (const auto& [kind, a, b] : other.formulas) {
    const SizeId shift = kind == Kind::Constant || kind == Kind::Parameter ? 0 : first;
    formulas.push_back({kind, a + shift, b + shift});
  }
  for (const auto [condition, outcome] : other.guards) guards.push_back({condition + first, outcome});
}

Size SizeTable::intern(const SizeFormulas::Formula& formula) {
  const auto [entry, is_new] = ids_.try_emplace(formula, static_cast<SizeId>(values_.size()));
  if (is_new) {
    formulas_.formulas.push_back(formula);
    values_.push_back(value_of(formula, parameters_, values_));
    specialized_.push_back(false);
  }
  return {this, entry->second};
}

void SizeTable::gather_factors(SizeId id, Factors& factors) const {
  for (; formulas_.formulas[id].kind == Kind::Multiply; id = static_cast<SizeId>(formulas_.formulas[id].a)) {
    gather_factors(static_cast<SizeId>(formulas_.formulas[id].b), factors);
  }
  if (formulas_.formulas[id].kind == Kind::Constant) {
    factors.coefficient = calculate(Kind::Multiply, factors.coefficient, values_[id]);
  } else {
    factors.symbols.insert(std::ranges::upper_bound(factors.symbols, id), id);
  }
}

Size SizeTable::multiply(const Factors& factors) {
  Size product = constant(factors.coefficient);
  if (product.is(0)) return product;
  for (const SizeId symbol : factors.symbols) {
    product = product.is(1) ? (*this)[symbol] : intern({Kind::Multiply, product.id_, symbol});
  }
  return product;
}

Size SizeTable::product(std::span<const Size> sizes) {
  Factors factors;
  for (const Size size : sizes) gather_factors(size.id_, factors);
  return multiply(factors);
}

Size SizeTable::combine(Kind kind, Size a, Size b) {
  if (a.is_constant() && b.is_constant()) return constant(calculate(kind, values_[a.id_], values_[b.id_]));
  if (kind == Kind::Multiply) return product(std::array{a, b});
  if (kind == Kind::Divide) {
    const std::optional<Size> exact = a.over(b);
    return exact ? *exact : intern({kind, a.id_, b.id_});
  }
  // The rest commute. Put a constant last, and otherwise the lower id first, so that both orders share an id.
  if (a.is_constant() || (!b.is_constant() && a.id_ > b.id_)) std::swap(a, b);
  if (kind == Kind::Add && b.is(0)) return a;
  if (kind == Kind::Minimum && a.is(b)) return a;
  return intern({kind, a.id_, b.id_});
}

bool SizeTable::guard(Kind comparison, Size a, Size b) {
  const bool outcome = calculate(comparison, values_[a.id_], values_[b.id_]) != 0;
  if (a.is(b) || (a.is_constant() && b.is_constant())) return outcome;
  const std::size_t known = values_.size();
  const Size condition = intern({comparison, a.id_, b.id_});
  // A comparison that was made before has its guard already.
  if (values_.size() > known) formulas_.guards.push_back({condition.id_, outcome});
  return outcome;
}

bool Size::is_constant() const { return table_->formulas_.formulas[id_].kind == Kind::Constant; }
bool Size::is(std::int64_t constant) const { return is_constant() && table_->values_[id_] == constant; }
Size Size::constant(std::int64_t value) const { return table_->constant(value); }

std::int64_t Size::specialize() const {
  const std::int64_t value = table_->values_[id_];
  table_->guard(Kind::Equal, *this, constant(value));
  table_->specialized_[id_] = true;
  return value;
}

std::optional<std::int64_t> Size::known() const {
  SizeTable::Factors factors;
  table_->gather_factors(id_, factors);
  const auto is_specialized = [&](SizeId id) { return static_cast<bool>(table_->specialized_[id]); };
  if (!is_specialized(id_) && !std::ranges::all_of(factors.symbols, is_specialized)) return std::nullopt;
  return table_->values_[id_];
}

std::optional<Size> Size::over(Size divisor) const {
  if (is(0)) return *this;
  SizeTable::Factors above;
  SizeTable::Factors below;
  table_->gather_factors(id_, above);
  table_->gather_factors(divisor.id_, below);
  if (below.coefficient <= 0 || above.coefficient % below.coefficient != 0 ||
      !std::ranges::includes(above.symbols, below.symbols)) {
    return std::nullopt;
  }
  SizeTable::Factors quotient{above.coefficient / below.coefficient, {}};
  std::ranges::set_difference(above.symbols, below.symbols, std::back_inserter(quotient.symbols));
  return table_->multiply(quotient);
}

Size operator+(Size a, Size b) { return a.table_->combine(Kind::Add, a, b); }
Size operator*(Size a, Size b) { return a.table_->combine(Kind::Multiply, a, b); }
Size operator/(Size a, Size b) { return a.table_->combine(Kind::Divide, a, b); }
Size min(Size a, Size b) { return a.table_->combine(Kind::Minimum, a, b); }
bool operator<(Size a, Size b) { return a.table_->guard(Kind::Less, a, b); }
bool operator==(Size a, Size b) { return a.table_->guard(Kind::Equal, a, b); }

}  // namespace tarry
