#include <cstring>
#include <ostream>

#include "ops/call.h"
#include "streams/storage.h"

namespace tarry {
namespace {

constexpr std::string_view kOpening = "tensor(";
/// A tensor with more elements shows only `kEdge` of them at each end of each axis.
constexpr std::int64_t kMostShownInFull = 1000;
constexpr std::int64_t kEdge = 3;
constexpr std::size_t kLineWidth = 100;

/// Reads the stored elements in place, so that printing compiles no kernel of its own.
class Printer {
 public:
  Printer(const Shape& shape, DType dtype, const Storage& storage)
      : shape_(shape), dtype_(dtype), storage_(storage) {}

  std::string print() {
    // The first pass finds the width of the columns.
    for (int pass = 0; pass < 2; ++pass) {
      text_ = kOpening;
      write(0, 0);
    }
    return text_;
  }

 private:
  std::string element(std::int64_t offset) const {
    std::uint64_t bits = 0;
    std::memcpy(&bits, storage_.data() + offset * size_of(dtype_), size_of(dtype_));
    const Scalar value = Scalar::from_bits(bits, dtype_);
    if (dtype_ == DType::Bool) return bits != 0 ? "true" : "false";
    if (!is_float(dtype_)) return is_signed(dtype_) ? std::to_string(value.to_int64()) : std::to_string(bits);
    if (value.to_double() != value.to_double()) return "nan";
    return fmt::format("{:.{}g}", value.to_double(),
                       size_of(dtype_) == 2   ? 5
                       : size_of(dtype_) == 4 ? 6
                                              : 10);
  }

  void separate(int dim) {
    const std::size_t column = text_.size() - (text_.rfind('\n') + 1);
    const int inner = shape_.rank() - 1 - dim;
    text_ += ',';
    if (inner == 0 && column + width_ + 3 <= kLineWidth) {
      text_ += ' ';
    } else {
      text_.append(inner > 1 ? 2 : 1, '\n').append(kOpening.size() + dim + 1, ' ');
    }
  }

  void write(int dim, std::int64_t offset) {
    if (dim == shape_.rank()) {
      const std::string number = element(offset);
      width_ = std::max(width_, number.size());
      text_.append(width_ - number.size(), ' ').append(number);
      return;
    }
    const bool shortened = shape_.elements() > kMostShownInFull && shape_[dim] > 2 * kEdge;
    text_ += '[';
    for (std::int64_t index = 0; index < shape_[dim]; ++index) {
      if (index > 0) separate(dim);
      if (shortened && index == kEdge) {
        text_ += "...";
        index = shape_[dim] - kEdge - 1;
      } else {
        write(dim + 1, offset + index * storage_.strides[dim]);
      }
    }
    text_ += ']';
  }

  const Shape& shape_;
  DType dtype_;
  const Storage& storage_;
  std::size_t width_ = 0;
  std::string text_;
};

}  // namespace

std::string to_string(const Tensor& tensor) {
  if (!tensor.defined()) return "tensor(undefined)";
  const CallSite site = CallSite("", 0).named("to_string");
  const bool on_host = tensor.device() == Device::cpu();
  const Tensor host = on_host ? tensor : transfer(tensor, Device::cpu(), site);
  std::string text =
      tensor.size() == 0 ? "tensor([]" : Printer(host.shape(), host.dtype(), storage_of(host, site)).print();
  text += fmt::format(", shape={}, dtype={}", tensor.shape(), tensor.dtype());
  if (!on_host) text += fmt::format(", device={}", tensor.device());
  return text + (tensor.requires_grad() ? ", requires_grad=true)" : ")");
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) { return out << to_string(tensor); }

}  // namespace tarry
