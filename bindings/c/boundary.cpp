#include "boundary.h"

#include <limits>

namespace tarry::c {
namespace {

constexpr tarry_dtype c_dtype(DType dtype) {
  switch (dtype) {
    case DType::Bool: return TARRY_BOOL;
    case DType::Int8: return TARRY_INT8;
    case DType::Int16: return TARRY_INT16;
    case DType::Int32: return TARRY_INT32;
    case DType::Int64: return TARRY_INT64;
    case DType::UInt8: return TARRY_UINT8;
    case DType::UInt16: return TARRY_UINT16;
    case DType::UInt32: return TARRY_UINT32;
    case DType::UInt64: return TARRY_UINT64;
    case DType::Float16: return TARRY_FLOAT16;
    case DType::BFloat16: return TARRY_BFLOAT16;
    case DType::Float32: return TARRY_FLOAT32;
    case DType::Float64: return TARRY_FLOAT64;
    case DType::Float8E4M3FN: return TARRY_FLOAT8_E4M3FN;
    case DType::Float8E4M3FNUZ: return TARRY_FLOAT8_E4M3FNUZ;
    case DType::Float8E5M2: return TARRY_FLOAT8_E5M2;
    case DType::Float8E5M2FNUZ: return TARRY_FLOAT8_E5M2FNUZ;
    case DType::Float8E8M0FNU: return TARRY_FLOAT8_E8M0FNU;
    case DType::Float6E2M3FN: return TARRY_FLOAT6_E2M3FN;
    case DType::Float6E3M2FN: return TARRY_FLOAT6_E3M2FN;
    case DType::Float4E2M1FN: return TARRY_FLOAT4_E2M1FN;
    case DType::Int4: return TARRY_INT4;
    case DType::UInt4: return TARRY_UINT4;
    case DType::Int2: return TARRY_INT2;
    case DType::UInt2: return TARRY_UINT2;
  }
  throw_unknown(dtype);
}
static_assert(!find_dtype([](DType dtype) { return c_dtype(dtype) != static_cast<int>(dtype); }),
              "dtypes cross the boundary by a cast");
static_assert(TARRY_ERROR_INTERNAL == 1 + static_cast<int>(ErrorKind::Internal));
static_assert(sizeof(tarry_shape::sizes) == kMaxRank * sizeof(std::int64_t));

/// Of a fixed size, so that noting a failure cannot fail.
thread_local char last_error[1024];

/// A bad argument. Unlike an op's error, it does not name its function yet.
class Refusal : public Error {
  using Error::Error;
};

tarry_status note(ErrorKind kind, const char* function, const char* problem) {
  *fmt::format_to_n(last_error, sizeof(last_error) - 1, "{}{}{}", function, *function != '\0' ? ": " : "",
                    problem)
       .out = '\0';
  return static_cast<tarry_status>(1 + static_cast<int>(kind));
}

}  // namespace

void refuse(std::string_view problem, ErrorKind kind) { throw Refusal(kind, std::string(problem)); }

tarry_status note_exception(const char* function) noexcept {
  try {
    throw;
  } catch (const Refusal& error) {
    return note(error.kind(), function, error.what());
  } catch (const Error& error) {
    return note(error.kind(), "", error.what());
  } catch (const std::bad_alloc&) {
    return note(ErrorKind::Memory, function, "no memory");
  } catch (const std::exception& error) {
    return note(ErrorKind::Internal, function, error.what());
  } catch (...) {
    return note(ErrorKind::Internal, function, "an unknown exception");
  }
}

const Tensor& tensor(tarry_in x) {
  if (const auto* plain = std::get_if<Tensor>(&required(x)->value)) return *plain;
  if (std::holds_alternative<std::vector<Tensor>>(x->value))
    refuse("it takes no sequence here", ErrorKind::Type);
  refuse(quantized(x) != nullptr ? "it takes no quantised tensor here" : "it takes no plain number here",
         ErrorKind::Type);
}

Tensor optional_tensor(tarry_in x) { return x != nullptr ? tensor(x) : Tensor(); }

Operand operand(tarry_in x) {
  const auto* const number = std::get_if<Scalar>(&required(x)->value);
  return number != nullptr ? Operand(*number, kNoSite) : Operand(tensor(x), kNoSite);
}

const QuantizedTensor* quantized(tarry_in x) { return std::get_if<QuantizedTensor>(&required(x)->value); }

std::vector<Tensor> tensors(const tarry_in* list, std::size_t count) {
  std::vector<Tensor> all;
  while (all.size() < count) all.push_back(tensor(required(list)[all.size()]));
  return all;
}

std::vector<Tensor> parts(const tarry_in* list, std::size_t count) {
  std::vector<Tensor> all;
  for (std::size_t place = 0; place < count; ++place) {
    const QuantizedTensor* const blocks = quantized(required(list)[place]);
    if (blocks != nullptr) all.push_back(blocks->scales());
    all.push_back(blocks != nullptr ? blocks->codes() : tensor(list[place]));
  }
  return all;
}

DType from_c_dtype(tarry_dtype dtype) {
  if (dtype < 0 || dtype >= kDTypeCount) refuse(fmt::format("{} is no dtype", dtype), ErrorKind::Type);
  return static_cast<DType>(dtype);
}

Device from_c_device(tarry_device device) {
  if (device < TARRY_CPU || device > std::numeric_limits<std::int16_t>::max()) {
    refuse(fmt::format("{} is no device", device), ErrorKind::Device);
  }
  return device == TARRY_CPU ? Device::cpu() : Device::cuda(device);
}

Shape from_c(const tarry_shape& shape) {
  if (shape.rank < 0 || shape.rank > kMaxRank)
    refuse(fmt::format("rank {} is not from 0 to {}", shape.rank, kMaxRank));
  return Shape(std::span(shape.sizes, shape.rank));
}

Axes from_c_axes(const tarry_shape& axes) { return axes.rank == -1 ? Axes() : Axes(from_c(axes)); }

MemoryView from_c(const tarry_memory& memory) {
  return {memory.data,
          from_c_dtype(memory.dtype),
          from_c(memory.shape),
          from_c(memory.strides),
          from_c_device(memory.device),
          memory.constant};
}

tarry_device to_c(Device device) { return device == Device::cpu() ? tarry_device{TARRY_CPU} : device.index; }

tarry_shape to_c(const Shape& shape) {
  tarry_shape result{shape.rank(), {}};
  std::ranges::copy(shape, result.sizes);
  return result;
}

tarry_memory to_c(const MemoryView& memory) {
  return {memory.data,          static_cast<tarry_dtype>(memory.dtype),
          to_c(memory.device),  to_c(memory.shape),
          to_c(memory.strides), memory.constant};
}

}  // namespace tarry::c

const char* tarry_last_error() { return tarry::c::last_error; }
