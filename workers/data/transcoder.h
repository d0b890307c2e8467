#pragma once

#include <iconv.h>

#include <memory>
#include <string>
#include <string_view>

namespace drover {

/// Turns text in another encoding into UTF-8, a piece at a time.
class Transcoder {
 public:
  /// As iconv names it.
  explicit Transcoder(const char* encoding);

  /// A piece may end within a character. What is no character becomes U+FFFD.
  std::string convert(std::string_view piece);

 private:
  std::unique_ptr<void, int (*)(iconv_t)> state_;
  std::string unfinished_;
};

}  // namespace drover
