#include "scopes.h"

#include <deque>
#include <memory>
#include <ranges>

#include "casters.h"
#include "tarry/explain.h"
#include "tarry/gradients.h"

namespace tarry::python {
namespace {

/// One open `with` block. Its object keeps no state, so that tasks and threads may share it.
template <class Setting>
struct Block {
  const void* owner;
  Setting setting;
};
template <class Setting>
using Blocks = std::vector<Block<Setting>>;

struct GradMode {
  bool enabled = true;
  bool differentiating = false;
};

/// A task's open blocks, the innermost last. Tasks share one with their parent, so it never changes.
struct Scopes {
  Blocks<Stream> streams;
  Blocks<std::string> names;
  Blocks<GradMode> grad_modes{{}};  ///< The first belongs to no block.
};
using SharedScopes = std::shared_ptr<const Scopes>;

const SharedScopes& no_scopes() {
  static const auto* const none = new SharedScopes(std::make_shared<const Scopes>());
  return *none;
}

/// The library's own scope objects, for the blocks of one kind.
template <class Guard>
class Guards {
 public:
  Guards() = default;
  Guards(const Guards&) = delete;
  Guards& operator=(const Guards&) = delete;
  ~Guards() { keep(0); }

  /// It leaves alone the outer blocks that the two have in common.
  template <class Setting>
  void change(const Blocks<Setting>& from, const Blocks<Setting>& to) {
    constexpr auto kSetting = &Block<Setting>::setting;
    keep(std::ranges::mismatch(from, to, {}, kSetting, kSetting).in1 - from.begin());
    while (guards_.size() < to.size()) guards_.emplace_back(to[guards_.size()].setting);
  }

 private:
  void keep(std::size_t count) {
    while (guards_.size() > count) guards_.pop_back();
  }

  std::deque<Guard> guards_;
};

/// What the library has been told on this thread.
struct Applied {
  void change(SharedScopes next) {
    if (next == scopes) return;
    // Dropping a stream may give up the GIL, so the last of these goes when all is in order.
    const SharedScopes last = std::exchange(scopes, std::move(next));
    streams.change(last->streams, scopes->streams);
    names.change(last->names, scopes->names);
    const bool enabled = scopes->grad_modes.back().setting.enabled;
    if (enabled != last->grad_modes.back().setting.enabled) set_grad_enabled(enabled);
  }

  SharedScopes scopes = no_scopes();
  Guards<StreamScope> streams;
  Guards<NameScope> names;
};
thread_local Applied applied;

/// A `contextvars.ContextVar`. It holds a capsule of `SharedScopes`, or nothing.
PyObject* variable = nullptr;

const Scopes& current_scopes() {
  follow_task();
  return *applied.scopes;
}

void edit_scopes(const auto& edit) {
  const auto edited = std::make_shared<Scopes>(current_scopes());
  edit(*edited);
  const nb::capsule capsule(new SharedScopes(edited),
                            [](void* held) noexcept { delete static_cast<SharedScopes*>(held); });
  checked(PyContextVar_Set(variable, capsule.ptr()));
  applied.change(edited);
}

template <class Setting>
auto innermost_of(Blocks<Setting>& blocks, const void* owner) {
  const auto found = std::ranges::find(blocks | std::views::reverse, owner, &Block<Setting>::owner);
  return found.base() == blocks.begin() ? blocks.end() : std::prev(found.base());
}

/// Interleaved generators may leave their blocks in any order, so this need not be the innermost.
template <class Setting>
void leave(Blocks<Setting> Scopes::* kind, nb::handle owner, const nb::args& error, const char* name) {
  edit_scopes([&](Scopes& scopes) {
    Blocks<Setting>& blocks = scopes.*kind;
    if (const auto block = innermost_of(blocks, owner.ptr()); block != blocks.end()) {
      blocks.erase(block);
    } else if (error.empty() ||
               !error[0].is(PyExc_GeneratorExit)) {  // Any task may close a dropped coroutine.
      refuse(PyExc_RuntimeError, here().named(name), "this task or thread is not in the scope");
    }
  });
}

void enter_grad_mode(const void* owner, GradMode mode) {
  edit_scopes([&](Scopes& scopes) { scopes.grad_modes.push_back({owner, mode}); });
}

/// Leaves `owner`'s block, and any that were left open inside it. Returns them all.
Blocks<GradMode> suspend_grad_modes(const void* owner) {
  Blocks<GradMode> suspended;
  edit_scopes([&](Scopes& scopes) {
    const auto first = innermost_of(scopes.grad_modes, owner);
    suspended.assign(first, scopes.grad_modes.end());
    scopes.grad_modes.erase(first, scopes.grad_modes.end());
  });
  return suspended;
}

void set_task_grad_enabled(bool enabled) {
  edit_scopes([&](Scopes& scopes) { scopes.grad_modes.back().setting.enabled = enabled; });
  set_grad_enabled(enabled);
}

struct NoGrad {};

/// The gradient mode of one call of a function that `no_grad` decorates. A generator takes it along while it
/// is suspended, and so neither sees its caller's mode nor changes it.
class CallMode {
 public:
  void resume() {
    if (blocks_.empty()) blocks_.push_back({this, {.enabled = false}});
    edit_scopes([&](Scopes& scopes) { std::ranges::copy(blocks_, std::back_inserter(scopes.grad_modes)); });
  }
  void suspend(const nb::args& /*error*/) { blocks_ = suspend_grad_modes(this); }

 private:
  Blocks<GradMode> blocks_;
};

/// The decorator is imported at its first use, since it needs `inspect`, which takes milliseconds to import.
nb::object decorate(const NoGrad&, const nb::callable& function) {
  return nb::module_::import_("tarry._no_grad").attr("decorate")(function);
}

void define_grad_modes(nb::module_& module) {
  module.def(
      "grad_enabled", [] { return follow_task(), grad_enabled(); },
      "Whether this task's ops are noted for gradients.");
  module.def("set_grad_enabled", set_task_grad_enabled, "enabled"_a,
             "Turns the noting of gradients on or off for this thread or asyncio task.");

  nb::class_<CallMode>(module, "_CallMode")
      .def(nb::init<>())
      .def("__enter__", &CallMode::resume)
      .def("__exit__", &CallMode::suspend);
  nb::class_<NoGrad>(module, "no_grad",
                     "A scope, or a decorator, inside which ops are not noted for gradients.\n\n"
                     "As a decorator it covers the body of a generator or a coroutine too.")
      .def(nb::init<>())
      .def("__enter__", [](nb::handle self) { enter_grad_mode(self.ptr(), {.enabled = false}); })
      .def("__exit__",
           [](nb::handle self, const nb::args& error) { leave(&Scopes::grad_modes, self, error, "no_grad"); })
      .def("__call__", decorate, nb::sig("def __call__(self, function: _Function, /) -> _Function"))
      .def("__reduce__", [](nb::handle self) { return nb::make_tuple(self.type(), nb::tuple()); });
}

struct NamedScope {
  std::string name;
};

void define_name_scope(nb::module_& module) {
  nb::class_<NamedScope>(module, "name_scope",
                         "A scope inside which this task's ops carry `name` in every report. Scopes nest.")
      .def(nb::init<std::string>(), "name"_a)
      .def("__enter__",
           [](nb::pointer_and_handle<NamedScope> self) {
             edit_scopes([&](Scopes& scopes) { scopes.names.push_back({self.h.ptr(), self.p->name}); });
           })
      .def("__exit__",
           [](nb::handle self, const nb::args& error) { leave(&Scopes::names, self, error, "name_scope"); })
      .def("__reduce__", [](const NamedScope& self) {
        return nb::make_tuple(nb::type<NamedScope>(), nb::make_tuple(self.name));
      });
}

}  // namespace

void switch_task(const PyThreadState* thread) noexcept {
  PyObject* found = nullptr;
  if (variable == nullptr || PyContextVar_Get(variable, nullptr, &found) != 0) return;
  const nb::object capsule = nb::steal(found);
  followed_task = {thread->id, thread->context_ver};
  try {
    applied.change(found != nullptr ? *static_cast<SharedScopes*>(nb::borrow<nb::capsule>(capsule).data())
                                    : no_scopes());
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): with no memory, the op fails next.
  }
}

bool is_differentiating() {
  return std::ranges::any_of(current_scopes().grad_modes,
                             [](const auto& block) { return block.setting.differentiating; });
}

Differentiating::Differentiating() { enter_grad_mode(this, {.differentiating = true}); }

Differentiating::~Differentiating() {
  const nb::error_scope pending_error;
  guarded([&] { return suspend_grad_modes(this), true; }, false);
}

Stream enter_stream(nb::pointer_and_handle<Stream> self) {
  edit_scopes([&](Scopes& scopes) { scopes.streams.push_back({self.h.ptr(), *self.p}); });
  return *self.p;
}

void leave_stream(nb::handle self, const nb::args& error) { leave(&Scopes::streams, self, error, "Stream"); }

void define_scopes(nb::module_& module) {
  variable = checked(PyContextVar_New("tarry.scopes", nullptr)).release().ptr();
  define_grad_modes(module);
  define_name_scope(module);
}

}  // namespace tarry::python
