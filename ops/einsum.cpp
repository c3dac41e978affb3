#include <string>

#include "ops/composing.h"
#include "tarry/products.h"

namespace tarry {
namespace {

/// A tensor with a label for each axis. The axes under an ellipsis are labelled by digits, from the last.
struct Labelled {
  Tensor tensor;
  std::string labels;
};

constexpr std::string_view kEllipsis = "...";

bool has(std::string_view labels, char label) { return labels.find(label) != std::string_view::npos; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

int letters_in(std::string_view term) { return static_cast<int>(std::ranges::count_if(term, is_letter)); }

/// The labels of a term whose ellipsis, if it has one, stands for `hidden` axes.
std::string labels_of(std::string_view term, int hidden) {
  std::string labels(term);
  const std::size_t dots = labels.find(kEllipsis);
  if (dots != std::string::npos) labels.erase(dots, kEllipsis.size());
  if (!std::ranges::all_of(labels, is_letter))
    reject(ErrorKind::Value, "'{}' must be letters and at most one '...'", term);
  for (int axis = 0; dots != std::string::npos && axis < hidden; ++axis)
    labels.insert(dots, 1, static_cast<char>('0' + axis));
  return labels;
}

/// A label that repeats takes a diagonal.
Labelled label(Tensor tensor, std::string_view term) {
  std::string labels = labels_of(term, tensor.ndim() - letters_in(term));
  if (std::ssize(labels) != tensor.ndim())
    reject(ErrorKind::Value, "'{}' does not fit shape {}", term, tensor.shape());
  for (int first = 0; first < std::ssize(labels);) {
    const char repeated = labels[first];
    const int second = static_cast<int>(labels.rfind(repeated));
    if (second == first) {
      ++first;
      continue;
    }
    if (tensor.shape(first) != tensor.shape(second))
      reject(ErrorKind::Value, "'{}' has two sizes in '{}'", repeated, term);
    tensor = diagonal(tensor, 0, first, second);
    labels.erase(second, 1).erase(first, 1).push_back(repeated);
  }
  return {std::move(tensor), std::move(labels)};
}

/// 1 if it lacks the label.
std::int64_t size_in(const Labelled& x, char label) {
  return has(x.labels, label) ? x.tensor.shape(static_cast<int>(x.labels.find(label))) : 1;
}

Tensor arranged(const Labelled& x, std::string_view labels) {
  check_rank(std::ssize(labels));
  Shape dims;
  for (const char label : labels)
    dims.push_back(has(x.labels, label) ? static_cast<std::int64_t>(x.labels.find(label)) : kNewDim);
  return arrange(x.tensor, dims);
}

/// Drops the labels that are not `needed` from `labels`, and returns where they were.
DimSet drop_unneeded(std::string& labels, std::string_view needed) {
  DimSet dims;
  for (int dim = 0; dim < std::ssize(labels); ++dim) {
    if (!has(needed, labels[dim])) dims.add(dim);
  }
  std::erase_if(labels, [&](char label) { return !has(needed, label); });
  return dims;
}

Labelled sum_unneeded(Labelled x, std::string_view needed, DType dtype) {
  const DimSet dims = drop_unneeded(x.labels, needed);
  if (!dims.empty()) x.tensor = drop_dims(primitive::reduce(ScalarOp::Add, x.tensor, dims, dtype), dims);
  return x;
}

/// For more labels than a tensor has axes: `[batch, rows, k]` times `[batch, k, columns]`, each of which
/// merges several labels.
Labelled contract_as_matmul(const Labelled& a, const Labelled& b, std::string_view needed, DType dtype) {
  std::string batch;
  std::string rows;
  std::string k;
  std::string columns;
  for (const char label : a.labels) (!has(b.labels, label) ? rows : has(needed, label) ? batch : k) += label;
  for (const char label : b.labels) {
    if (!has(a.labels, label)) columns += label;
  }
  const auto shape_of = [&](std::string_view labels) {
    check_rank(std::ssize(labels));
    Shape shape;
    for (const char label : labels)
      shape.push_back(size_in(a, label) != 1 ? size_in(a, label) : size_in(b, label));
    return shape;
  };
  const auto matrices = [&](const Labelled& x, const std::string& down, const std::string& across) {
    const std::string labels = batch + down + across;
    return primitive::reshape(
        broadcast_to(arranged(x, labels), shape_of(labels)),
        {shape_of(batch).elements(), shape_of(down).elements(), shape_of(across).elements()});
  };
  const std::string labels = batch + rows + columns;
  const Shape shape = shape_of(labels);
  return {primitive::reshape(wide_matmul(matrices(a, rows, k), matrices(b, k, columns), dtype), shape),
          labels};
}

/// Each label that only one of the two has is `needed`.
Labelled contract(const Labelled& a, const Labelled& b, std::string_view needed, DType dtype) {
  std::string labels = a.labels;
  for (const char label : b.labels) {
    const std::int64_t size = size_in(b, label);
    const std::int64_t known = size_in(a, label);
    if (size != known && size != 1 && known != 1) {
      reject(ErrorKind::Value, "'{}' has sizes {} and {}",
             is_letter(label) ? std::string_view(&label, 1) : kEllipsis, known, size);
    }
    if (!has(labels, label)) labels += label;
  }
  if (std::ssize(labels) > kMaxRank) return contract_as_matmul(a, b, needed, dtype);
  const Tensor left = arranged(a, labels);
  const Tensor right = arranged(b, labels);
  const DimSet dims = drop_unneeded(labels, needed);
  return {drop_dims(primitive::contract(left, right, dims, dtype), dims), labels};
}

/// With no "->", the result has the ellipsis, and then the letters that occur once, in order.
std::string implicit_result(std::string_view inputs) {
  std::string term(kEllipsis);
  for (char letter = 'A'; letter <= 'z'; ++letter) {
    if (is_letter(letter) && std::ranges::count(inputs, letter) == 1) term += letter;
  }
  return term;
}

}  // namespace

Tensor einsum(std::string_view equation, List<Tensor> operands, CallSite site) {
  const Call call(site, "einsum", operands);
  std::string text(equation);
  std::erase(text, ' ');
  const std::size_t arrow = text.find("->");
  const std::string_view inputs = std::string_view(text).substr(0, arrow);
  if (std::ranges::count(inputs, ',') + 1 != std::ssize(operands)) {
    reject(ErrorKind::Value, "'{}' does not have a term for each of {} operands", equation, operands.size());
  }

  std::vector<Labelled> terms;
  DType dtype = operands[0].dtype();
  int hidden = 0;
  for (std::size_t start = 0; const Tensor& operand : operands) {
    const std::string_view term = inputs.substr(start, inputs.find(',', start) - start);
    start += term.size() + 1;
    terms.push_back(label(operand, term));
    hidden = std::max(hidden, operand.ndim() - letters_in(term));
    dtype = promote(dtype, operand.dtype());
  }
  const std::string result =
      labels_of(arrow == std::string::npos ? implicit_result(inputs) : text.substr(arrow + 2), hidden);
  for (const char label : result) {
    if (is_letter(label) && (!has(inputs, label) || std::ranges::count(result, label) > 1)) {
      reject(ErrorKind::Value, "'{}' must be in an operand of '{}', and once in its result", label, equation);
    }
  }

  const auto needed_from = [&](std::size_t first) {
    std::string needed = result;
    for (std::size_t later = first; later < terms.size(); ++later) needed += terms[later].labels;
    return needed;
  };
  Labelled product = sum_unneeded(terms[0], needed_from(1), dtype);
  for (std::size_t next = 1; next < terms.size(); ++next) {
    const std::string needed = needed_from(next + 1);
    product = contract(product, sum_unneeded(terms[next], needed + product.labels, dtype), needed, dtype);
  }
  return primitive::cast(arranged(product, result), dtype);
}

}  // namespace tarry
