#include "tarry/gradients.h"

#include "nests.h"
#include "precision.h"
#include "scopes.h"

namespace tarry::python {
namespace {

/// Calls `function` with the tensors in some of its arguments replaced, and differentiates it by those.
nb::tuple differentiate(const nb::callable& function, nb::handle places, const nb::args& args,
                        const nb::kwargs& kwargs) {
  const CallSite site = here().named("grad");
  const bool several = nb::isinstance<nb::tuple>(places);
  const nb::tuple each_place = several ? nb::borrow<nb::tuple>(places) : nb::make_tuple(places);
  nb::list chosen;
  for (const nb::handle place : each_place) chosen.append(checked(PyObject_GetItem(args.ptr(), place.ptr())));
  std::vector<Tensor> inputs;
  collect_tensors(chosen.ptr(), inputs);
  if (inputs.empty()) refuse(PyExc_TypeError, site, "the arguments to differentiate by hold no tensor");
  for (Tensor& input : inputs) {
    if (sharing(input) == Sharing::Exported) input = snapshot(input, site);
  }

  const auto call = [&](List<Tensor> leaves) {
    const Differentiating scope;
    nb::list arguments(args);
    const nb::object replaced = replace_tensors(chosen, leaves);
    for (std::size_t index = 0; index < each_place.size(); ++index)
      arguments[nb::cast<Py_ssize_t>(each_place[index])] = replaced[index];
    const nb::object result = function(*arguments, **kwargs);
    if (!is_tensor(result.ptr())) refuse_type(site, "the function to return a tensor", result.ptr());
    return handle_of(result.ptr());
  };
  const auto [value, found] = value_and_grad(call, inputs, site);
  const nb::tuple gradients(replace_tensors(chosen, found));
  return several ? nb::make_tuple(value, gradients) : nb::make_tuple(value, gradients[0]);
}

/// A partial can be pickled, and holds the function where the garbage collector can see it.
auto derivative(nb::handle implementation) {
  return [implementation](const nb::callable& function,
                          const nb::object& places) -> Named<"collections.abc.Callable[..., typing.Any]"> {
    return {nb::module_::import_("functools").attr("partial")(implementation, function, places)};
  };
}

}  // namespace

void define_gradients(nb::module_& module) {
  module.def("detach", located(detach), "x"_a, "The same value, through which no gradient flows.");
  module.def("gradients", together(located(gradients)), "y"_a, "inputs"_a, "seed"_a = nb::none(),
             "create_graph"_a = false, "The gradient of `y` for each of `inputs`. No `grad` changes.");
  module.def("_value_and_grad", differentiate);
  module.def("_grad",
             [](const nb::callable& function, nb::handle places, const nb::args& args,
                const nb::kwargs& kwargs) -> nb::object {
               return differentiate(function, places, args, kwargs)[1];
             });
  module.def("grad", derivative(module.attr("_grad")), "function"_a, "argnums"_a = 0,
             "The function that gives the gradient of `function` by one argument, or by a tuple of them.\n\n"
             "An argument may nest tensors in lists, tuples and dicts, and its gradient nests alike.");
  module.def("value_and_grad", derivative(module.attr("_value_and_grad")), "function"_a, "argnums"_a = 0,
             "As `grad`, but the function that it makes gives the value too.");
}

}  // namespace tarry::python
