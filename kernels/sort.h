#pragma once

#include "kernels/extern_function.h"

namespace tarry {

/// A sort's attributes.
struct SortOptions {
  bool descending = false;
  bool values = false;  ///< Only on the CPU.
  bool indices = false;

  std::vector<Attribute> to_attributes() const;
  static SortOptions from(std::span<const Attribute> attributes);
};

/// The stable sort of rows `[..., n]` of any dtype. Its results are the first `k` values of each row, their
/// int64 indices, or both in that order, each `[..., k]`. For values alone `k` is `n`.
/// NaN is the largest value, and the two zeros are equal.
const ExternFunction& sort_function();

/// The same on the host's memory. One of the results may be null.
void sort_on_host(const DenseTensor& rows, const DenseTensor* values, const DenseTensor* indices,
                  bool descending);

}  // namespace tarry
