#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "drover/core/error.h"
#include "drover/core/text.h"

namespace drover {

/// Things that users choose by name. An unknown name is answered with the valid ones.
template <class Value>
class Registry {
 public:
  using Entry = std::pair<std::string, Value>;

  Registry(std::string noun, std::initializer_list<Entry> entries)
      : noun_(std::move(noun)), entries_(entries) {}

  void add(std::string name, Value value) {
    if (contains(name))
      throw Error(fmt::format("the {} {} is registered already", noun_, quote(name)));
    entries_.emplace_back(std::move(name), std::move(value));
  }

  void remove(std::string_view name) {
    std::erase_if(entries_, [&](const Entry& entry) { return entry.first == name; });
  }

  bool contains(std::string_view name) const {
    return std::ranges::count(entries_, name, &Entry::first) > 0;
  }

  const Value& at(std::string_view name) const {
    for (const Entry& entry : entries_) {
      if (entry.first == name) return entry.second;
    }
    throw InputError(
        fmt::format("unknown {} {}; choose {}", noun_, quote(name), format_list(names())));
  }

  const std::string& name_of(const Value& value) const {
    for (const Entry& entry : entries_) {
      if (entry.second == value) return entry.first;
    }
    throw Error(fmt::format("a {} has no name", noun_));
  }

  std::vector<std::string> names() const {
    std::vector<std::string> result;
    result.reserve(entries_.size());
    for (const Entry& entry : entries_) result.push_back(entry.first);
    return result;
  }

 private:
  std::string noun_;
  std::vector<Entry> entries_;
};

}  // namespace drover
