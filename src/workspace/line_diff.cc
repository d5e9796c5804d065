#include "workspace/line_diff.h"

#include <algorithm>
#include <cstdint>
#include <ostream>
#include <unordered_map>

// dtl includes <iostream> for printers that are unused here, and that header would make every start
// of Cordon initialise the C++ locales. The printers need only a declaration of std::cout.
// NOLINTNEXTLINE(clang-diagnostic-reserved-macro-identifier)
#define _GLIBCXX_IOSTREAM 1
namespace std {
extern ostream cout;  // NOLINT(cert-dcl58-cpp,bugprone-std-namespace-modification)
}
#include <dtl/dtl.hpp>

namespace cordon::workspace {
namespace {

constexpr size_t kContext = 3;
// The search's worst-case time and memory are quadratic in the number of lines.
constexpr size_t kMaxLinesSearched = 30'000;

struct Side {
  std::vector<std::string_view> lines;
  std::vector<bool> kept;
  // The lines between the common prefix and suffix that also occur on the other side: an id for
  // each line's text, and its index in `lines`.
  std::vector<uint32_t> searched;
  std::vector<size_t> places;

  explicit Side(std::string_view text) {
    while (!text.empty()) {
      lines.push_back(text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1));
      text.remove_prefix(lines.back().size());
    }
    kept.resize(lines.size());
  }
};

void keep_common_ends(Side& a, Side& b) {
  const size_t shorter = std::min(a.lines.size(), b.lines.size());
  size_t head = 0;
  for (; head < shorter && a.lines[head] == b.lines[head]; ++head)
    a.kept[head] = b.kept[head] = true;
  for (size_t i = a.lines.size(), j = b.lines.size();
       i > head && j > head && a.lines[i - 1] == b.lines[j - 1];) {
    a.kept[--i] = b.kept[--j] = true;
  }
}

void choose_searched(Side& a, Side& b) {
  struct Known {
    uint32_t number;
    bool in_both;
  };
  std::unordered_map<std::string_view, Known> known;
  for (size_t i = 0; i < a.lines.size(); ++i) {
    if (!a.kept[i]) known.try_emplace(a.lines[i], Known{static_cast<uint32_t>(i), false});
  }
  for (Side* side : {&b, &a}) {
    for (size_t i = 0; i < side->lines.size(); ++i) {
      const auto found = side->kept[i] ? known.end() : known.find(side->lines[i]);
      if (found == known.end() || (side == &a && !found->second.in_both)) continue;
      found->second.in_both = true;
      side->searched.push_back(found->second.number);
      side->places.push_back(i);
    }
  }
}

void keep_longest_common(Side& a, Side& b) {
  if (a.searched.empty() || a.searched.size() + b.searched.size() > kMaxLinesSearched) return;
  dtl::Diff<uint32_t> search(a.searched, b.searched);
  search.compose();
  size_t i = 0;
  size_t j = 0;
  for (const auto& [line, edit] : search.getSes().getSequence()) {
    const bool in_range = i < a.searched.size() && j < b.searched.size();
    if (edit.type == dtl::SES_COMMON && in_range && a.searched[i] == b.searched[j]) {
      a.kept[a.places[i]] = b.kept[b.places[j]] = true;
    }
    if (edit.type != dtl::SES_ADD) ++i;
    if (edit.type != dtl::SES_DELETE) ++j;
  }
}

}  // namespace

std::vector<Hunk> diff_lines(std::string_view before, std::string_view after) {
  Side a(before);
  Side b(after);
  keep_common_ends(a, b);
  choose_searched(a, b);
  keep_longest_common(a, b);

  std::vector<Hunk> hunks;
  size_t shown = 0;  // old lines before this index are already in a hunk, or skipped
  const auto add_context = [&](size_t end) {
    for (; shown < end; ++shown) hunks.back().lines.push_back({' ', a.lines[shown]});
  };
  for (size_t i = 0, j = 0; i < a.lines.size() || j < b.lines.size();) {
    if (i < a.lines.size() && j < b.lines.size() && a.kept[i] && b.kept[j]) {
      ++i;
      ++j;
      continue;
    }
    if (hunks.empty() || i - shown > 2 * kContext) {
      if (!hunks.empty()) add_context(shown + kContext);
      const size_t lead = std::min(i, kContext);
      shown = i - lead;
      hunks.push_back({shown, j - lead});
    }
    add_context(i);
    for (; i < a.lines.size() && !a.kept[i]; ++i) hunks.back().lines.push_back({'-', a.lines[i]});
    for (; j < b.lines.size() && !b.kept[j]; ++j) hunks.back().lines.push_back({'+', b.lines[j]});
    shown = i;
  }
  if (!hunks.empty()) add_context(std::min(shown + kContext, a.lines.size()));
  return hunks;
}

}  // namespace cordon::workspace
