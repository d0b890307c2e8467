#include "drover/workers/data/tabular/spelling.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>

namespace drover {
namespace {

/// Of valid UTF-8.
std::u32string characters_of(const std::string& word) {
  std::u32string characters;
  for (const unsigned char byte : word) {
    if (byte >> 6U == 2 && !characters.empty()) {
      characters.back() = characters.back() << 6U | (byte & 0x3fU);
    } else {
      // A first byte's leading ones count the character's bytes.
      characters += static_cast<char32_t>(byte & (0x7fU >> std::countl_one(byte)));
    }
  }
  return characters;
}

bool is_accent(char32_t c) {
  return c >= 0x300 && c < 0x370;
}

std::u32string plain_form(const std::string& word) {
  std::u32string form = characters_of(word);
  for (char32_t& c : form) {
    if (c > 0xff00 && c < 0xff5f) c -= 0xfee0;  // Full-width ASCII.
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
    if (c == 0xa0 || c == 0x202f) c = ' ';
  }
  while (form.size() > 1 && (form.back() == '.' || form.back() == ' ')) form.pop_back();
  return form;
}

/// With one mark for any Latin letter that has an accent, in either encoding.
std::u32string accents_blurred(const std::u32string& form) {
  std::u32string blurred;
  for (const char32_t c : form) {
    if (is_accent(c) && !blurred.empty()) blurred.pop_back();
    blurred += is_accent(c) || (c >= 0xc0 && c < 0x250) ? U'\u0300' : c;
  }
  return blurred;
}

/// Of two words with one plain form.
std::string_view difference_of(const std::string& first, const std::string& second) {
  const std::u32string one = characters_of(first);
  const std::u32string other = characters_of(second);
  const auto [a, b] = std::ranges::mismatch(one, other);
  const char32_t greater = std::max(a == one.end() ? 0 : *a, b == other.end() ? 0 : *b);
  return greater == '.'                    ? "a final full stop"
         : greater > 0xff00                ? "the width of their letters"
         : greater > 'z' || greater == ' ' ? "a non-breaking space"
                                           : "upper and lower case";
}

}  // namespace

std::optional<Respelling> find_respelling(const std::vector<std::string>& words) {
  std::map<std::u32string, std::string> seen;
  std::array<std::map<std::u32string, std::string>, 2> by_encoding;
  for (const std::string& word : words) {
    const std::u32string form = plain_form(word);
    // Single letters are codes, whose case may well matter.
    if (const auto [first, is_new] = seen.emplace(form, word); !is_new && form.size() > 1)
      return Respelling{first->second, word, difference_of(first->second, word)};
    const std::size_t apart = std::ranges::any_of(form, is_accent) ? 1 : 0;
    const std::u32string blurred = accents_blurred(form);
    if (by_encoding.at(1 - apart).contains(blurred)) {
      return Respelling{by_encoding.at(1 - apart)[blurred], word,
                        "how Unicode spells an accent: within its letter (NFC) or after it (NFD)"};
    }
    by_encoding.at(apart).emplace(blurred, word);
  }
  return std::nullopt;
}

}  // namespace drover
