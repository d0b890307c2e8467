#include "drover/workers/data/arrays/number_type.h"

#include <Eigen/Core>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

namespace drover {
namespace {

template <class Value, bool kSwapped>
void decode(const std::byte* from, std::span<double> to) {
  for (std::size_t i = 0; i < to.size(); ++i) {
    Value value;
    std::memcpy(static_cast<void*>(&value), from + i * sizeof value, sizeof value);
    if (kSwapped) std::ranges::reverse(std::as_writable_bytes(std::span(&value, 1)));
    to[i] = static_cast<double>(value);
  }
}

template <class Value>
NumberType type_of(std::string_view code, bool swapped) {
  return {code, sizeof(Value), swapped ? decode<Value, true> : decode<Value, false>};
}

}  // namespace

std::optional<NumberType> NumberType::named(std::string_view name) {
  if (name.empty()) return std::nullopt;
  const bool swapped = name[0] == (std::endian::native == std::endian::little ? '>' : '<');
  for (const NumberType& type :
       {type_of<std::uint8_t>("b1", false), type_of<std::uint8_t>("u1", false),
        type_of<std::uint16_t>("u2", swapped), type_of<std::uint32_t>("u4", swapped),
        type_of<std::uint64_t>("u8", swapped), type_of<std::int8_t>("i1", false),
        type_of<std::int16_t>("i2", swapped), type_of<std::int32_t>("i4", swapped),
        type_of<std::int64_t>("i8", swapped), type_of<Eigen::half>("f2", swapped),
        type_of<float>("f4", swapped), type_of<double>("f8", swapped)}) {
    if (type.code == name.substr(1)) return type;
  }
  return std::nullopt;
}

}  // namespace drover
