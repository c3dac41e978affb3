// Gathers, scatters, sorts and searches.

#include "tarry/indexing.h"

#include "precision.h"
#include "tarry/sorting.h"

namespace tarry::python {
namespace {

void define_gathers(nb::module_& module) {
  module.def("take", located(take), "x"_a, "indices"_a, "axis"_a = nb::none(),
             "`axis` is replaced by the axes of `indices`. With no axis, `x` is flattened first.");
  module.def("take_along_axis", located(take_along_axis), "x"_a, "indices"_a, "axis"_a = -1,
             "`indices` has the rank of `x`, and the other axes broadcast.");
  module.def("scatter",
             together([](const Tensor& x, const Tensor& indices, const Operand& values, int axis,
                         std::string_view mode) {
               const CallSite site = here().named("scatter");
               const int combine = choice(mode, {"assign", "add", "multiply", "min", "max"}, site);
               return scatter(x, indices, values, axis, static_cast<ScatterMode>(combine), site);
             }),
             "x"_a, "indices"_a, "values"_a, "axis"_a = -1, "mode"_a = "assign",
             "`x`, with `values` combined in order into the places that `take_along_axis` reads.\n\n"
             "`mode` is 'assign', 'add', 'multiply', 'min' or 'max'.");
  module.def("index_add", together(located(index_add)), "x"_a, "indices"_a, "values"_a, "axis"_a = 0,
             "`x`, with `values` added into the places that `take` reads.");
  module.def("bincount", located(bincount), "x"_a, "weights"_a = nb::none(), "minlength"_a = 0,
             "How often each integer from 0 up occurs in a vector, or the sum of its weights. Reads back.");
  module.def(
      "nonzero", [](const Tensor& x) { return tuple_of(nonzero(x, here())); }, "x"_a,
      "The indices of the elements that are not zero, one vector for each axis. Reads back.");
}

void define_sorts(nb::module_& module) {
  const auto define_sort = [&](const char* name, decltype(&sort) op, const char* doc) {
    module.def(
        name,
        [op](const Tensor& x, int axis, bool descending, bool) { return op(x, axis, descending, here()); },
        "x"_a, "axis"_a = -1, nb::kw_only(), "descending"_a = false, "stable"_a = true, doc);
  };
  define_sort("sort", sort, "Sorts along an axis, always stably. NaN counts as the largest value.");
  define_sort("argsort", argsort, "The indices that `sort` takes the elements from.");

  const nb::handle top = define_named_tuple(module, "TopK", "values indices");
  module.def(
      "topk",
      [top](const Tensor& x, std::int64_t k, int axis, bool largest) -> Named<"tarry.TopK"> {
        const TopK found = topk(x, k, axis, largest, here());
        return {top(found.values, found.indices)};
      },
      "x"_a, "k"_a, "axis"_a = -1, "largest"_a = true,
      "The `k` largest or smallest, in order, and their indices.");
  module.def(
      "searchsorted",
      together([](const Tensor& sorted, const Tensor& values, std::string_view side, const Tensor& sorter) {
        const CallSite site = here().named("searchsorted");
        return searchsorted(sorted, values, static_cast<Side>(choice(side, {"left", "right"}, site)), sorter,
                            site);
      }),
      "x1"_a, "x2"_a, "side"_a = "left", "sorter"_a = nb::none(),
      "Where each of `x2` would go in the ascending vector `x1`.");
}

void define_uniques(nb::module_& module) {
  const nb::handle all = define_named_tuple(module, "UniqueAll", "values indices inverse_indices counts");
  const nb::handle counts = define_named_tuple(module, "UniqueCounts", "values counts");
  const nb::handle inverse = define_named_tuple(module, "UniqueInverse", "values inverse_indices");
  module.def(
      "unique_all",
      [all](const Tensor& x) -> Named<"tarry.UniqueAll"> {
        const Unique found = unique_all(x, here());
        return {all(found.values, found.indices, found.inverse_indices, found.counts)};
      },
      "x"_a,
      "The distinct elements, where each first occurs, which each element is, and how often each occurs.");
  module.def(
      "unique_counts",
      [counts](const Tensor& x) -> Named<"tarry.UniqueCounts"> {
        const UniqueCounts found = unique_counts(x, here());
        return {counts(found.values, found.counts)};
      },
      "x"_a, "The distinct elements, and how often each occurs.");
  module.def(
      "unique_inverse",
      [inverse](const Tensor& x) -> Named<"tarry.UniqueInverse"> {
        const Unique found = unique_all(x, here().named("unique_inverse"));
        return {inverse(found.values, found.inverse_indices)};
      },
      "x"_a, "The distinct elements, and which of them each element is.");
  module.def("unique_values", located(unique_values), "x"_a,
             "The distinct elements in ascending order. Reads back.");
}

}  // namespace

void define_indexing(nb::module_& module) {
  define_gathers(module);
  define_sorts(module);
  define_uniques(module);
}

}  // namespace tarry::python
