#include "sim/trace/csv.hpp"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <utility>

#include <iconv.h>

namespace tokenweir::sim {
namespace {

using namespace std::string_view_literals;

std::optional<std::string> to_utf8(std::string& bytes, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(converter) == -1) return std::nullopt;
  std::string text(bytes.size() * (encoding == "UTF-8"sv ? 1 : 3), '\0');
  char* in = bytes.data();
  char* out = text.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = text.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left > 0) return std::nullopt;
  text.resize(text.size() - out_left);
  return text;
}

std::optional<std::string> as_utf8(std::string bytes) {
  if (bytes.size() >= 2) {
    if (bytes.starts_with("\xFF\xFE") || bytes[1] == '\0') return to_utf8(bytes, "UTF-16LE");
    if (bytes.starts_with("\xFE\xFF") || bytes[0] == '\0') return to_utf8(bytes, "UTF-16BE");
  }
  if (std::ranges::all_of(bytes, [](unsigned char byte) { return byte < 0x80; })) return bytes;
  auto text = to_utf8(bytes, "UTF-8");
  return text ? text : to_utf8(bytes, "WINDOWS-1252");
}

std::string_view trimmed(std::string_view text) {
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    for (const auto space : {" "sv, "\t"sv, "\u00A0"sv, "\u200B"sv, "\uFEFF"sv}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

}  // namespace

std::string decode_text(std::string bytes) {
  if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("\xD0\xCF\x11\xE0")) {
    throw std::runtime_error("this is a workbook or an archive; save it as CSV, or unpack it");
  }
  if (bytes.starts_with("\x1F\x8B")) throw std::runtime_error("this is compressed; unpack it with gunzip");
  auto text = as_utf8(std::move(bytes));
  if (!text || text->find('\0') != std::string::npos) {
    throw std::runtime_error("this is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8");
  }
  constexpr std::string_view byte_order_mark = "\uFEFF";
  if (text->starts_with(byte_order_mark)) text->erase(0, byte_order_mark.size());
  if (text->ends_with('\x1A')) text->pop_back();

  std::size_t kept = 0;
  char previous = 0;
  for (const char byte : *text) {
    if (byte != '\n' || previous != '\r') (*text)[kept++] = byte == '\r' ? '\n' : byte;
    previous = byte;
  }
  text->resize(kept);
  return std::move(*text);
}

bool CsvReader::next() {
  cells_.clear();
  while (cells_.empty() && !rest_.empty()) {
    line_ = next_line_;
    for (bool more = true; more;) {
      cells_.push_back(take_cell());
      more = rest_.starts_with(delimiter_);
      if (!rest_.empty()) rest_.remove_prefix(1);
    }
    ++next_line_;
    while (!cells_.empty() && cells_.back().empty()) cells_.pop_back();
  }
  return !cells_.empty();
}

std::string CsvReader::take_cell() {
  while (rest_.starts_with(' ')) rest_.remove_prefix(1);
  // Excel keeps a cell's text from being read as a number by writing ="007".
  if (rest_.starts_with("=\"")) rest_.remove_prefix(1);
  std::string cell = rest_.starts_with('"') ? take_quoted() : std::string{};
  const auto ends_cell = [&](char byte) { return byte == delimiter_ || byte == '\n'; };
  const std::size_t size = std::ranges::find_if(rest_, ends_cell) - rest_.begin();
  cell += rest_.substr(0, size);
  rest_.remove_prefix(size);
  return std::string{trimmed(cell)};
}

std::string CsvReader::take_quoted() {
  std::string cell;
  do {
    const std::size_t quote = rest_.find('"', 1);
    if (quote == std::string_view::npos) {
      unclosed_quote_ = true;
      cell += std::exchange(rest_, {});
      return cell;
    }
    cell += rest_.substr(1, quote);
    rest_.remove_prefix(quote + 1);
  } while (rest_.starts_with('"'));
  cell.pop_back();
  next_line_ += std::ranges::count(cell, '\n');
  return cell;
}

}  // namespace tokenweir::sim
