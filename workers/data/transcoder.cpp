#include "drover/workers/data/transcoder.h"

#include <fmt/format.h>

#include <cerrno>
#include <cstdint>

#include "drover/core/error.h"

namespace drover {
namespace {

iconv_t open_from(const char* encoding) {
  iconv_t state = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(state) != -1) return state;
  throw InputError(
      fmt::format("this system cannot read {} text; save the file as UTF-8", encoding));
}

}  // namespace

Transcoder::Transcoder(const char* encoding) : state_(open_from(encoding), iconv_close) {}

std::string Transcoder::convert(std::string_view piece) {
  unfinished_ += piece;
  std::string text(3 * unfinished_.size(), '\0');
  char* from = unfinished_.data();
  char* to = text.data();
  std::size_t left = unfinished_.size();
  std::size_t room = text.size();
  while (iconv(state_.get(), &from, &left, &to, &room) == SIZE_MAX && errno == EILSEQ) {
    to += std::string_view("\uFFFD").copy(to, room);
    room = text.data() + text.size() - to;
    ++from, --left;
  }
  unfinished_.erase(0, unfinished_.size() - left);
  text.resize(text.size() - room);
  return text;
}

}  // namespace drover
