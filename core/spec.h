#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace drover {

/// A name with arguments, as in "conv:32:3:pad=1". Arguments are read in their documented order,
/// and each may be given by position or as key=value. Every problem is an InputError.
class Spec {
 public:
  /// Arguments are separated by any character of `separators`.
  Spec(std::string_view text, std::string_view separators);

  const std::string& name() const { return name_; }

  /// The next argument. Without a `fallback` it is required.
  std::int64_t integer(const std::string& key, std::int64_t least, std::int64_t most,
                       std::optional<std::int64_t> fallback = std::nullopt);
  double real(const std::string& key, double least, double most,
              std::optional<double> fallback = std::nullopt);

  /// Refuses arguments that nobody asked for.
  void finish() const;

  [[noreturn]] void refuse(std::string_view problem) const;

 private:
  template <class Number, class Parser>
  Number next(const std::string& key, Number least, Number most, std::optional<Number> fallback,
              Parser parser);

  std::string text_;
  std::string name_;
  std::vector<std::string> positional_;
  std::map<std::string, std::string> named_;
  std::vector<std::string> keys_read_;
};

}  // namespace drover
