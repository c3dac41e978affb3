#include "onnx/format/element_types.h"

#include <array>
#include <string_view>

namespace tarry::onnx {
namespace {

struct ElementType {
  std::string_view name;
  std::optional<DType> dtype{};
};

/// Each at its number.
constexpr auto kElementTypes = std::to_array<ElementType>({
    {"UNDEFINED"},
    {"FLOAT", DType::Float32},
    {"UINT8", DType::UInt8},
    {"INT8", DType::Int8},
    {"UINT16", DType::UInt16},
    {"INT16", DType::Int16},
    {"INT32", DType::Int32},
    {"INT64", DType::Int64},
    {"STRING"},
    {"BOOL", DType::Bool},
    {"FLOAT16", DType::Float16},
    {"DOUBLE", DType::Float64},
    {"UINT32", DType::UInt32},
    {"UINT64", DType::UInt64},
    {"COMPLEX64"},
    {"COMPLEX128"},
    {"BFLOAT16", DType::BFloat16},
    {"FLOAT8E4M3FN", DType::Float8E4M3FN},
    {"FLOAT8E4M3FNUZ", DType::Float8E4M3FNUZ},
    {"FLOAT8E5M2", DType::Float8E5M2},
    {"FLOAT8E5M2FNUZ", DType::Float8E5M2FNUZ},
    {"UINT4", DType::UInt4},
    {"INT4", DType::Int4},
    {"FLOAT4E2M1", DType::Float4E2M1FN},
    {"FLOAT8E8M0", DType::Float8E8M0FNU},
    {"UINT2", DType::UInt2},
    {"INT2", DType::Int2},
    {"FLOAT6E2M3", DType::Float6E2M3FN},
    {"FLOAT6E3M2", DType::Float6E3M2FN},
});

bool is_listed(std::int64_t element_type) {
  return element_type >= 0 && element_type < std::ssize(kElementTypes);
}

}  // namespace

std::optional<DType> dtype_for(std::int64_t element_type) {
  return is_listed(element_type) ? kElementTypes[element_type].dtype : std::nullopt;
}

std::string element_type_name(std::int64_t element_type) {
  return is_listed(element_type) ? std::string(kElementTypes[element_type].name)
                                 : std::to_string(element_type);
}

}  // namespace tarry::onnx
