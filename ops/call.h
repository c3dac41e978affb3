#pragma once

#include "graph/fail.h"
#include "graph/layout.h"
#include "streams/node.h"

// The public call in progress, and the checks that calls share.

namespace tarry {

/// Opens every public function. The outermost one on a thread lends its name and line to all that is recorded
/// or thrown until it returns, so that composites are written as plain tensor expressions.
class Call {
 public:
  /// Throws if one of `tensors` is undefined.
  template <std::same_as<Tensor>... Tensors>
  Call(const CallSite& site, const char* name, const Tensors&... tensors) : slot_(outermost) {
    if (slot_ == nullptr) {
      // Field by field: a wide copy of what the caller has just written would wait for those writes.
      site_.file = site.file;
      site_.op = site.op != nullptr ? site.op : name;
      site_.line = site.line;
      site_.scope = site.scope;
    }
    (Handle::node(tensors, slot_ != nullptr ? *slot_ : site_), ...);
    if (slot_ == nullptr) slot_ = &site_;
  }
  Call(const CallSite& site, const char* name, std::span<const Tensor> tensors) : Call(site, name) {
    for (const Tensor& tensor : tensors) Handle::node(tensor, *slot_);
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() {
    if (slot_ == &site_) slot_ = nullptr;
  }

  /// While it lives, calls are outermost again. It is for a call that runs others which have their own names.
  class Suspension {
   public:
    Suspension() : suspended_(std::exchange(outermost, nullptr)) {}
    Suspension(const Suspension&) = delete;
    Suspension& operator=(const Suspension&) = delete;
    ~Suspension() { outermost = suspended_; }

   private:
    const CallSite* suspended_;
  };

  static const CallSite& site() { return *outermost; }

 private:
  static constinit inline thread_local const CallSite* outermost = nullptr;

  CallSite site_{"", 0};  ///< Set only in the outermost.
  const CallSite*& slot_;
};

/// The public call `name`, from the function `define::name`.
#define TARRY_DEFINE_UNARY(name)                \
  Tensor name(const Tensor& x, CallSite site) { \
    const Call call(site, #name, x);            \
    return define::name(x);                     \
  }

/// Throws on behalf of the call in progress.
template <class... Args>
[[noreturn, gnu::cold]] void reject(ErrorKind kind, fmt::format_string<Args...> problem, Args&&... args) {
  fail(Call::site(), kind, problem, std::forward<Args>(args)...);
}

/// Refuses negative sizes, and more elements than a byte offset can count.
void check_shape(const Shape& shape);
/// Refuses more than `kMaxRank` dimensions.
void check_rank(std::int64_t rank);
void require_rank(const Tensor& x, int rank, const char* what = "the tensor");
void require_min_rank(const Tensor& x, int rank, const char* what = "the tensor");
void require_integer(const Tensor& x, const char* what);
void require_float(DType dtype);
[[noreturn, gnu::cold]] void reject_storage_only(DType dtype);
/// Refuses to compute with a storage-only dtype, and to convert it unasked.
inline void require_arithmetic(DType dtype) {
  if (is_storage_only(dtype)) reject_storage_only(dtype);
}
void require_at_least(std::int64_t value, std::int64_t least, const char* what);
void require_broadcasts_to(const Shape& from, const Shape& to);

/// C++ lets any number be cast to an enum. These refuse one that names no enumerator.
void require_known(DType dtype);
template <class Enum>
void require_known(Enum value, Enum last, const char* what) {
  if (value > last) reject(ErrorKind::Value, "{} is no {}", static_cast<int>(value), what);
}

/// The dimension that an axis names, in a tensor of `shape` with `added` more dimensions.
int dim_of(std::int64_t axis, const Shape& shape, int added = 0);
/// The same for several, which must differ.
Shape dim_list(const Axes& axes, const Shape& shape, int added = 0);
DimSet dim_set(const Axes& axes, const Shape& shape, int added = 0);

/// Sums and products of sizes that users give, which must not wrap.
std::int64_t add_sizes(std::int64_t a, std::int64_t b);
std::int64_t multiply_sizes(std::int64_t a, std::int64_t b);

/// `result_type`, with the call's name and line on its error.
DType promote(DType a, DType b);
/// The bits of `number` in `dtype`, which must be able to hold it.
std::uint64_t bits_in(Scalar number, DType dtype);

}  // namespace tarry
