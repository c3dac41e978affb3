#include "onnx/format/stored_tensor.h"

#include <cstring>
#include <utility>

#include "graph/rounding.h"
#include "io/byte_size.h"
#include "onnx/format/schema.h"

namespace tarry::onnx {
namespace {

constexpr int kByteBits = 8;

/// Elements of fewer than 8 bits are packed, unless they have 6 and are in `int32_data`.
int bits_in_file(DType dtype, bool is_raw) {
  const int bits = traits_of(dtype).bits;
  return bits == 6 && !is_raw ? kByteBits : bits;
}

TensorField typed_field(DType dtype) {
  if (dtype == DType::Float32) return TensorField::FloatData;
  if (dtype == DType::Float64) return TensorField::DoubleData;
  if (dtype == DType::Int64) return TensorField::Int64Data;
  if (dtype == DType::UInt32 || dtype == DType::UInt64) return TensorField::UInt64Data;
  return TensorField::Int32Data;
}

/// `packed` is a stream of bits, lowest first, with one spare byte at its end.
template <int kBits>
void unpack(Bytes packed, std::span<std::byte> elements) {
  for (std::size_t place = 0; place < elements.size(); ++place) {
    const std::size_t bit = place * kBits;
    std::uint16_t pair = 0;
    std::memcpy(&pair, &packed[bit / kByteBits], sizeof(pair));
    elements[place] = static_cast<std::byte>((pair >> bit % kByteBits) & ((1 << kBits) - 1));
  }
}

}  // namespace

std::optional<Shape> checked_shape(const FileUse& file, const std::string& name,
                                   const std::vector<std::int64_t>& dims, DType dtype, Lacks& lacks) {
  if (!fits_rank_or_lack(dims.size(), lacks)) return std::nullopt;
  const Shape shape(dims);
  if (!byte_size(shape, dtype)) file.fail("tensor {} has the impossible shape {}", quote(name), shape);
  return shape;
}

StoredTensor::StoredTensor(const Fields& message, Source& source, ExternalData& external, Lacks& lacks)
    : message_(message), source_(&source) {
  std::vector<std::int64_t> dims;
  std::int64_t element_type = 0;
  std::optional<Extent> raw;
  ExternalData::Entries entries;
  bool is_external = false;
  for (Fields field = message; field.next();) {
    switch (TensorField{field.number()}) {
      case TensorField::Name: name_ = field.text(); break;
      case TensorField::Dims: field.append_to(dims); break;
      case TensorField::DataType: element_type = field.integer(); break;
      case TensorField::RawData: raw = field.bytes(); break;
      case TensorField::ExternalData: entries.insert(field.key_and_value()); break;
      case TensorField::DataLocation: is_external = field.integer() != 0; break;
      case TensorField::Segment: lacks.insert("tensors in segments"); return;
      default: break;
    }
  }
  if (element_type == 0) source.fail("tensor {} has no element type", quote(name_));
  const std::optional<DType> dtype = dtype_or_lack(element_type, lacks);
  if (!dtype) return;
  const std::optional<Shape> shape = checked_shape(source, name_, dims, *dtype, lacks);
  if (!shape) return;
  is_held_ = true;
  shape_ = *shape;
  dtype_ = *dtype;
  bits_ = bits_in_file(dtype_, raw || is_external);

  const std::int64_t size = stored_bytes();
  if (is_external) {
    if (size == 0) return;
    const ExternalData::Place place = external.find(name_, entries, size);
    source_ = place.source;
    raw_offset_ = place.offset;
  } else if (raw) {
    if (std::cmp_not_equal(raw->size, size)) {
      source.fail("tensor {} is {} {} and takes {} bytes, but it has {}", quote(name_), dtype_, shape_, size,
                  raw->size);
    }
    raw_offset_ = raw->offset;
  } else if (std::cmp_greater(size / size_of(dtype_),
                              message.bytes_left())) {  // A number takes a byte or more.
    source.fail("tensor {} is {} {}, but it has too few elements", quote(name_), dtype_, shape_);
  }
}

std::int64_t StoredTensor::stored_bytes() const {
  return bits_ < kByteBits ? divide_up(shape_.elements() * bits_, kByteBits) : bytes();
}

void StoredTensor::read_typed_field(std::span<std::byte> to) const {
  const int width = size_of(dtype_);
  const auto take = [&](std::size_t size) {
    if (size > to.size())
      source_->fail("tensor {} is {} {}, but it has too many elements", quote(name_), dtype_, shape_);
    return std::exchange(to, to.subspan(size)).first(size);
  };
  const TensorField wanted = typed_field(dtype_);
  for (Fields field = message_; field.next(wanted);) {
    if (wanted == TensorField::FloatData || wanted == TensorField::DoubleData) {
      const Extent numbers = field.fixed_numbers(width);
      source_->read(numbers.offset, take(numbers.size));
    } else {
      field.for_each_integer([&](std::int64_t number) {
        if (dtype_ == DType::Bool) number = number != 0 ? 1 : 0;
        if (traits_of(dtype_).bits == 6) number &= 0x3F;
        std::memcpy(take(width).data(), &number, width);
      });
    }
  }
  if (!to.empty())
    source_->fail("tensor {} is {} {}, but it has too few elements", quote(name_), dtype_, shape_);
}

void StoredTensor::read_stored(std::span<std::byte> to) const {
  if (raw_offset_) {
    source_->read(*raw_offset_, to);
  } else {
    read_typed_field(to);
  }
}

void StoredTensor::read_into(std::span<std::byte> elements) const {
  if (bits_ >= kByteBits) {
    read_stored(elements);
    return;
  }
  std::vector<std::byte> packed(stored_bytes() + 1);
  read_stored(std::span(packed).first(stored_bytes()));
  if (bits_ == 2) unpack<2>(packed, elements);
  if (bits_ == 4) unpack<4>(packed, elements);
  if (bits_ == 6) unpack<6>(packed, elements);
}

Tensor StoredTensor::tensor() const {
  if (raw_offset_ && bits_ >= kByteBits) return source_->tensor_at(*raw_offset_, shape_, dtype_);
  return source_->filled_tensor(shape_, dtype_, source_->device(),
                                [&](std::span<std::byte> elements) { read_into(elements); });
}

}  // namespace tarry::onnx
