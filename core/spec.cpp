#include "drover/core/spec.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <type_traits>

#include "drover/core/error.h"
#include "drover/core/text.h"

namespace drover {

Spec::Spec(std::string_view text, std::string_view separators) : text_(text) {
  std::string uniform(text);
  std::ranges::replace_if(
      uniform, [&](char c) { return separators.find(c) != std::string_view::npos; }, ':');
  const std::vector<std::string> pieces = split(uniform, ':');
  name_ = pieces.front();
  for (std::size_t i = 1; i < pieces.size(); ++i) {
    const std::vector<std::string> pair = split(pieces[i], '=');
    if (pair.size() != 2) {
      positional_.push_back(pieces[i]);
    } else if (!named_.emplace(pair[0], pair[1]).second) {
      refuse(fmt::format("{} is given twice", quote(pair[0])));
    }
  }
}

template <class Number, class Parser>
Number Spec::next(const std::string& key, Number least, Number most, std::optional<Number> fallback,
                  Parser parser) {
  keys_read_.push_back(key);
  std::string given;
  if (auto named = named_.extract(key)) {
    given = named.mapped();
  } else if (!positional_.empty()) {
    given = positional_.front();
    positional_.erase(positional_.begin());
  } else if (fallback) {
    return *fallback;
  } else {
    refuse(fmt::format("{0} is missing; add :{0}=N", key));
  }
  const std::optional<Number> value = parser(given);
  if (!value || !(*value >= least && *value <= most)) {
    refuse(fmt::format("{} must be a {} from {} to {}, not {}", key,
                       std::is_integral_v<Number> ? "whole number" : "number", least, most,
                       quote(given)));
  }
  return *value;
}

std::int64_t Spec::integer(const std::string& key, std::int64_t least, std::int64_t most,
                           std::optional<std::int64_t> fallback) {
  return next(key, least, most, fallback, parse_integer);
}

double Spec::real(const std::string& key, double least, double most,
                  std::optional<double> fallback) {
  return next(key, least, most, fallback, parse_real);
}

void Spec::finish() const {
  if (named_.empty() && positional_.empty()) return;
  const std::string extra = named_.empty() ? positional_.front() : named_.begin()->first;
  const std::string known =
      keys_read_.empty() ? "no arguments" : fmt::format("{}", fmt::join(keys_read_, ", "));
  refuse(fmt::format("{} is not expected; {} takes {}", quote(extra), printable(name_), known));
}

void Spec::refuse(std::string_view problem) const {
  throw InputError(fmt::format("in {}, {}", quote(text_), problem));
}

}  // namespace drover
