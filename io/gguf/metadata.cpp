#include "io/gguf/metadata.h"

#include <cmath>

namespace tarry::gguf {
namespace {

enum class Kind : std::uint32_t { U8, I8, U16, I16, U32, I32, F32, Bool, Text, Array, U64, I64, F64 };
/// As in `GgufEncoding::metadata_types`.
using Kinds = std::vector<std::uint32_t>;

constexpr int kDeepestArray = 16;

/// Calls `use` with a zero of the type that stores numbers of this kind. False if it is not a number's kind.
bool with_number_type(Kind kind, const auto& use) {
  const auto call = [&](auto zero) {
    use(zero);
    return true;
  };
  switch (kind) {
    case Kind::Bool:
    case Kind::U8: return call(std::uint8_t{});
    case Kind::I8: return call(std::int8_t{});
    case Kind::U16: return call(std::uint16_t{});
    case Kind::I16: return call(std::int16_t{});
    case Kind::U32: return call(std::uint32_t{});
    case Kind::I32: return call(std::int32_t{});
    case Kind::U64: return call(std::uint64_t{});
    case Kind::I64: return call(std::int64_t{});
    case Kind::F32: return call(float{});
    case Kind::F64: return call(double{});
    default: return false;
  }
}

class ValueReader {
 public:
  ValueReader(Cursor& cursor, const std::string& key, Kinds& kinds)
      : cursor_(cursor), key_(key), kinds_(kinds) {}

  MetadataValue value() {
    const auto kind = cursor_.read<Kind>();
    if (kind == Kind::Array) return array(/*depth=*/1);
    if (kind == Kind::Bool) return cursor_.read<std::uint8_t>() != 0;
    return flat(kind, 1, [](auto values) -> MetadataValue { return std::move(values.front()); });
  }

 private:
  MetadataValue array(int depth) {
    const auto kind = cursor_.read<Kind>();
    const std::size_t count = cursor_.count("array elements");
    if (kind != Kind::Array) return flat(kind, count, [](auto values) -> MetadataValue { return values; });
    if (depth == kDeepestArray)
      cursor_.file.fail("the setting {} is nested more than {} deep", quote(key_), depth);
    if (count == 0) kinds_.push_back(static_cast<std::uint32_t>(kind));
    return repeat(count, [&] { return InnerArray{array(depth + 1)}; });
  }

  /// Reads `count` texts or numbers, and gives them to `finish` as a vector of one of `MetadataValue`'s
  /// types.
  MetadataValue flat(Kind kind, std::size_t count, const auto& finish) {
    kinds_.push_back(static_cast<std::uint32_t>(kind));
    if (kind == Kind::Text) return finish(repeat(count, [&] { return cursor_.text(); }));
    MetadataValue result;
    const bool is_known = with_number_type(kind, [&]<class Stored>(Stored /*zero*/) {
      const std::vector<Stored> stored = repeat(count, [&] { return cursor_.read<Stored>(); });
      if constexpr (std::floating_point<Stored>) {
        result = finish(std::vector<double>(stored.begin(), stored.end()));
      } else if (std::ranges::all_of(stored, std::in_range<std::int64_t, Stored>)) {
        result = finish(std::vector<std::int64_t>(stored.begin(), stored.end()));
      } else {
        result = finish(std::vector<std::uint64_t>(stored.begin(), stored.end()));
      }
    });
    if (!is_known) cursor_.file.fail("the setting {} has the unknown type {}", quote(key_), kinds_.back());
    return result;
  }

  template <class Read>
  static std::vector<std::invoke_result_t<Read>> repeat(std::size_t count, const Read& read) {
    std::vector<std::invoke_result_t<Read>> values;
    while (values.size() < count) values.push_back(read());
    return values;
  }

  Cursor& cursor_;
  const std::string& key_;
  Kinds& kinds_;
};

/// True if this kind holds each value: exactly, or with `may_round` as the nearest float.
template <class Value>
bool holds(Kind kind, std::span<const Value> values, bool may_round) {
  if constexpr (std::is_arithmetic_v<Value>) {
    bool result = false;
    with_number_type(kind, [&]<class Stored>(Stored /*zero*/) {
      result = std::ranges::all_of(values, [&](Value value) {
        if constexpr (std::floating_point<Stored>) {
          const auto rounded = static_cast<Stored>(value);
          return !std::isfinite(value) || (may_round ? std::isfinite(rounded) : rounded == value);
        } else if constexpr (std::integral<Value>) {
          return kind == Kind::Bool ? value == 0 || value == 1 : std::in_range<Stored>(value);
        } else {
          return false;
        }
      });
    });
    return result;
  } else {
    return kind == Kind::Text;
  }
}

class ValueWriter {
 public:
  ValueWriter(Header& header, const std::string& key, const Kinds& loaded, const CallSite& site)
      : header_(header), key_(key), loaded_(loaded), site_(site) {}

  void value(const MetadataValue& value) {
    std::visit([&](const auto& each) { write(each); }, value);
  }

 private:
  void write(bool flag) {
    header_.write(Kind::Bool);
    header_.write(flag);
  }

  template <class Value>
  void write(const Value& value) {
    const Kind kind = kind_for(std::span(&value, 1), Kind::U32);
    header_.write(kind);
    elements(kind, std::span(&value, 1));
  }

  template <class Value>
  void write(const std::vector<Value>& values) {
    header_.write(Kind::Array);
    array(values, /*depth=*/1);
  }

  template <class Value>
  void array(const std::vector<Value>& values, int /*depth*/) {
    const Kind kind = kind_for(std::span(values), Kind::I32);
    header_.write(kind);
    header_.write<std::uint64_t>(values.size());
    elements(kind, std::span(values));
  }

  void array(const std::vector<InnerArray>& inner, int depth) {
    if (inner.empty()) return array(std::vector<std::int64_t>(), depth);
    if (depth == kDeepestArray) refuse(fmt::format("is nested more than {} deep", depth));
    header_.write(Kind::Array);
    header_.write<std::uint64_t>(inner.size());
    for (const InnerArray& each : inner)
      std::visit([&](const auto& values) { array(values, depth + 1); }, each.elements);
  }

  void array(const auto& /*single*/, int /*depth*/) {
    refuse("is an array whose elements are not all of one kind");
  }

  template <class Value>
  void elements(Kind kind, std::span<const Value> values) {
    if constexpr (std::is_arithmetic_v<Value>) {
      with_number_type(kind, [&]<class Stored>(Stored /*zero*/) {
        for (const Value value : values) header_.write(static_cast<Stored>(value));
      });
    } else {
      for (const std::string& text : values) header_.text(text);
    }
  }

  /// The kind that the key was loaded with, since llama.cpp refuses any other. For a new key, the usual one
  /// if that loses nothing.
  template <class Value>
  Kind kind_for(std::span<const Value> values, Kind usual_integer) {
    if (!loaded_.empty()) {
      // Inner arrays that were added take the kind of the last that was loaded.
      const auto kind = static_cast<Kind>(loaded_[std::min(next_++, loaded_.size() - 1)]);
      if (values.empty() || holds(kind, values, /*may_round=*/true)) return kind;
      refuse("does not fit the type that its key was loaded with");
    }
    if (std::same_as<Value, std::string>) return Kind::Text;
    if (std::same_as<Value, double>)
      return holds(Kind::F32, values, /*may_round=*/false) ? Kind::F32 : Kind::F64;
    for (const Kind kind : {usual_integer, Kind::I32, Kind::I64}) {
      if (holds(kind, values, /*may_round=*/false)) return kind;
    }
    return Kind::U64;
  }

  [[noreturn]] void refuse(std::string_view problem) const {
    fail(site_, ErrorKind::Value, "the metadata {} {}", quote(key_), problem);
  }

  Header& header_;
  const std::string& key_;
  const Kinds& loaded_;
  const CallSite& site_;
  std::size_t next_ = 0;
};

}  // namespace

void read_setting(Cursor& cursor, Archive& archive) {
  const std::string key = cursor.text();
  if (archive.metadata.contains(key)) cursor.file.fail("the setting {} appears twice", quote(key));
  archive.metadata[key] = ValueReader(cursor, key, archive.encoding.metadata_types[key]).value();
}

void write_settings(Header& header, const Archive& archive, const CallSite& site) {
  auto types = archive.encoding.metadata_types;
  for (const auto& [key, value] : archive.metadata) {
    header.text(key);
    ValueWriter(header, key, types[key], site).value(value);
  }
}

std::optional<std::int64_t> integer_setting(const FileUse& file, const Archive& archive,
                                            const std::string& key, std::int64_t least) {
  const auto setting = archive.metadata.find(key);
  if (setting == archive.metadata.end()) return std::nullopt;
  const auto* const integer = std::get_if<std::int64_t>(&setting->second);
  if (integer == nullptr || *integer < least) file.fail("{} is not an integer of at least {}", key, least);
  return *integer;
}

std::int64_t alignment_of(const FileUse& file, const Archive& archive) {
  constexpr std::int64_t kUsual = 32;
  constexpr std::int64_t kMost = 1 << 30;
  const std::int64_t alignment = integer_setting(file, archive, "general.alignment", 1).value_or(kUsual);
  if (alignment > kMost) file.fail("general.alignment is {}, and the limit is {}", alignment, kMost);
  return alignment;
}

}  // namespace tarry::gguf
