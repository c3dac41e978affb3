#pragma once

#include <cstdint>

#include "tarry/dlpack.h"

// The layouts of DLPack 1.x, under names that cannot clash with its own header's.

namespace tarry::dlpack {

inline constexpr std::uint32_t kMajorVersion = 1;

enum DeviceType : std::int32_t { kCpu = 1, kCuda = 2, kCudaHost = 3, kCudaManaged = 13 };
enum TypeCode : std::uint8_t {
  kInt = 0,
  kUInt = 1,
  kFloat = 2,
  kBFloat = 4,
  kBool = 6,
  kFloat8E4M3FN = 10,
  kFloat8E4M3FNUZ = 11,
  kFloat8E5M2 = 12,
  kFloat8E5M2FNUZ = 13,
  kFloat8E8M0FNU = 14,
};
enum Flag : std::uint64_t { kReadOnly = 1, kCopied = 2 };

struct Type {
  std::uint8_t code;
  std::uint8_t bits;
  std::uint16_t lanes;
  friend bool operator==(Type, Type) = default;
};

struct Array {
  void* data;
  DLPackDevice device;
  std::int32_t rank;
  Type type;
  std::int64_t* shape;
  std::int64_t* strides;  ///< In elements. Null for row-major order.
  std::uint64_t byte_offset;
};
static_assert(sizeof(Array) == 48);

/// `DLManagedTensorVersioned`. Only the first four members are the same in every major version.
struct Versioned {
  std::uint32_t major;
  std::uint32_t minor;
  void* context;
  void (*deleter)(Versioned*);
  std::uint64_t flags;
  Array array;
};

/// `DLManagedTensor`.
struct Legacy {
  Array array;
  void* context;
  void (*deleter)(Legacy*);
};

}  // namespace tarry::dlpack
