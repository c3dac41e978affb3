#include "fusion/grouping/index.h"

#include <algorithm>
#include <numeric>

namespace tarry::fusion {
namespace {

/// `sum += factor * index`.
void accumulate(SizeTable& sizes, Index& sum, Size factor, const Index& index) {
  sum.start = (sizes[sum.start] + factor * sizes[index.start]).id();
  sum.axes |= index.axes;
  for (const auto& [atom, scale] : index.terms) {
    const auto term = sum.terms.try_emplace(atom, sizes.constant(0).id()).first;
    term->second = (sizes[term->second] + factor * sizes[scale]).id();
    if (sizes[term->second].is(0)) sum.terms.erase(term);
  }
}

}  // namespace

AxisId IndexTable::add_axis(LoopAxis axis) {
  axes_.push_back(axis);
  return static_cast<AxisId>(axes_.size()) - 1;
}

Size IndexTable::volume(AxisSet axes) const {
  for (const AxisId axis : axes) {
    if (axes_[axis].partial != kNoAxis) axes.remove(axes_[axis].partial);
  }
  Size points = sizes_->constant(1);
  for (const AxisId axis : axes) points = points * axes_[axis].extent;
  return points;
}

IndexId IndexTable::intern(Index index) {
  const auto [entry, is_new] = ids_.try_emplace(std::move(index), static_cast<IndexId>(indices_.size()));
  if (is_new) indices_.push_back(&entry->first);
  return entry->second;
}

IndexId IndexTable::atom(Atom atom, AxisSet axes) {
  return intern({sizes_->constant(0).id(), {{atom, sizes_->constant(1).id()}}, axes});
}

/// The counter of a split axis depends on which part it is in.
AxisSet IndexTable::axes_of_counter(AxisId axis) const {
  AxisSet axes = AxisSet::of(axis);
  if (axes_[axis].partial != kNoAxis) axes.add(axes_[axis].partial);
  return axes;
}

IndexId IndexTable::counter(AxisId axis) { return atom({Atom::Kind::Axis, axis}, axes_of_counter(axis)); }

IndexId IndexTable::lookup(int number, Size bound, AxisSet axes) {
  return atom({Atom::Kind::Lookup, number, bound.id()}, axes);
}

IndexId IndexTable::add(IndexId base, Size factor, IndexId index) {
  if (factor.is(0)) return base;
  Index sum = (*this)[base];
  accumulate(*sizes_, sum, factor, (*this)[index]);
  rejoin(sum);
  return intern(std::move(sum));
}

/// Rewrites `(x / d) * d + x % d` as `x`. This is why a reshape of dense memory costs nothing.
void IndexTable::rejoin(Index& index) {
  for (auto term = index.terms.begin(); term != index.terms.end();) {
    const auto [remainder, factor] = *term++;
    if (remainder.kind != Atom::Kind::Mod) continue;
    const auto quotient = index.terms.find({Atom::Kind::Div, remainder.of, remainder.size});
    if (quotient == index.terms.end() || !size(quotient->second).is(size(factor) * size(remainder.size)))
      continue;
    index.terms.erase(quotient);
    index.terms.erase(remainder);
    accumulate(*sizes_, index, size(factor), (*this)[remainder.of]);
    term = index.terms.begin();
  }
}

IndexTable::Quotient IndexTable::divide(IndexId index, Size divisor) {
  const Size zero = sizes_->constant(0);
  if (divisor.is(1)) return {index, constant(zero)};

  // If index = whole * divisor + rest, with 0 <= rest < divisor, those are the quotient and the remainder.
  Index whole{zero.id()};
  Index rest{(*this)[index].start};
  for (const auto& [term, factor] : (*this)[index].terms) {
    const std::optional<Size> exact = size(factor).over(divisor);
    Index& side = exact ? whole : rest;
    side.terms[term] = exact ? exact->id() : factor;
    side.axes |= term.kind == Atom::Kind::Axis ? axes_of_counter(term.of) : (*this)[index].axes;
  }
  if (!whole.terms.empty() && stays_below(rest, divisor)) return {intern(whole), intern(rest)};

  if (const auto result = divide_around_last_digit(index, divisor)) return *result;
  return divide_as_atoms(index, divisor);
}

IndexTable::Quotient IndexTable::divide_as_atoms(IndexId index, Size divisor) {
  const AxisSet axes = (*this)[index].axes;
  return {atom({Atom::Kind::Div, index, divisor.id()}, axes),
          atom({Atom::Kind::Mod, index, divisor.id()}, axes)};
}

/// For j < n, `(high * n + j) / (m * n)` is `high / m`, and the remainder is `(high % m) * n + j`. That keeps
/// j out of the division, so the loop over j still has unit stride and can be vectorised.
std::optional<IndexTable::Quotient> IndexTable::divide_around_last_digit(IndexId id, Size divisor) {
  const Index& index = (*this)[id];
  const auto last = std::ranges::find_if(index.terms, [&](const auto& term) {
    return term.first.kind == Atom::Kind::Axis && size(term.second).is(1);
  });
  if (last == index.terms.end() || index.terms.size() == 1 || !size(index.start).is(0)) return {};
  const Size base = axes_[last->first.of].extent;
  IndexId high = constant(sizes_->constant(0));
  for (const auto& [term, factor] : index.terms) {
    if (term == last->first) continue;
    const std::optional<Size> digits = size(factor).over(base);
    if (!digits || term.kind != Atom::Kind::Axis) return {};
    high = add(high, *digits, counter(term.of));
  }
  if (divisor / base * base != divisor) return {};
  const auto [quotient, remainder] = divide(high, divisor / base);
  return Quotient{quotient, add(counter(last->first.of), base, remainder)};
}

/// Whether `0 <= index < limit` at every point. This compares sizes, and so leaves guards.
bool IndexTable::stays_below(const Index& index, Size limit) const {
  Size most = size(index.start);
  if (!most.is(0)) return false;
  for (const auto& [term, factor] : index.terms) {
    if (term.kind != Atom::Kind::Axis || size(factor) < 0) return false;
    most = most + size(factor) * (axes_[term.of].extent - 1);
  }
  return most < limit;
}

std::optional<AxisId> IndexTable::as_counter(IndexId id) const {
  const Index& index = (*this)[id];
  if (index.terms.size() != 1 || !size(index.start).is(0)) return std::nullopt;
  const auto& [term, factor] = *index.terms.begin();
  return term.kind == Atom::Kind::Axis && size(factor).is(1) ? std::optional(term.of) : std::nullopt;
}

/// If the counters are the digits of a mixed-radix number, each factor is the one below it times that one's
/// extent. Returns the factor that one more digit would have: `s * n * m` for `(i * n + j) * s`, with i < m
/// and j < n.
std::optional<Size> IndexTable::mixed_radix_span(IndexId id) const {
  const Index& index = (*this)[id];
  AxisSet digit_axes;
  for (const auto& [term, factor] : index.terms) {
    if (term.kind != Atom::Kind::Axis) return std::nullopt;
    digit_axes |= axes_of_counter(term.of);
  }
  if (digit_axes != index.axes) return std::nullopt;  // The index repeats along an axis whose term cancelled.
  if (index.terms.empty()) return sizes_->constant(1);
  for (const auto& lowest : index.terms) {
    auto digits = index.terms;
    Size span = size(lowest.second);
    for (auto digit = digits.find(lowest.first); digit != digits.end();
         digit = std::ranges::find(digits, span.id(), [](auto& term) { return term.second; })) {
      span = span * axes_[digit->first.of].extent;
      digits.erase(digit);
    }
    // A symbolic factor can be 0 if it is a sum of steps, as on the diagonal of a flipped window.
    if (digits.empty() && size(lowest.second) != 0) return span;
  }
  return std::nullopt;
}

bool IndexTable::never_meet(IndexId a, IndexId b) const {
  // Each index is its start plus a multiple of `period`.
  std::int64_t period = 0;
  for (const IndexId id : {a, b}) {
    if (!size((*this)[id].start).known()) return false;
    for (const auto& [atom, factor] : (*this)[id].terms)
      period = std::gcd(period, size(factor).known().value_or(1));
  }
  const std::int64_t apart = *size((*this)[a].start).known() - *size((*this)[b].start).known();
  return (period == 0 ? apart : apart % period) != 0;
}

bool IndexTable::covers(IndexId id, Size extent) const {
  const Index& index = (*this)[id];
  const std::optional<Size> span = mixed_radix_span(id);
  return span && span->is(extent) && size(index.start).is(0) && volume(index.axes).is(extent);
}

}  // namespace tarry::fusion
