#include "workspace/line_diff.h"

#include <algorithm>
#include <cstdint>
#include <unordered_map>

#include "base/error.h"
#include "workspace/git/diff.h"

namespace cordon::workspace {
namespace {

constexpr size_t kContext = 3;

struct DiffSide {
  std::vector<std::string_view> lines;
  std::vector<bool> kept;
  // The lines between the common prefix and suffix whose text also occurs on the other side, as
  // indices into `lines`. No other line there can be kept.
  std::vector<size_t> candidates;

  explicit DiffSide(std::string_view text) {
    while (!text.empty()) {
      lines.push_back(text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1));
      text.remove_prefix(lines.back().size());
    }
    kept.resize(lines.size());
  }

  // The range counts in `candidates`.
  void set_kept(IndexRange range, bool is_kept) {
    for (size_t index = range.start; index < range.end; ++index)
      kept[candidates.at(index)] = is_kept;
  }
};

struct Comparison {
  DiffSide a;
  DiffSide b;

  void keep_common_ends() {
    const size_t shorter = std::min(a.lines.size(), b.lines.size());
    size_t head = 0;
    for (; head < shorter && a.lines[head] == b.lines[head]; ++head)
      a.kept[head] = b.kept[head] = true;
    for (size_t i = a.lines.size(), j = b.lines.size();
         i > head && j > head && a.lines[i - 1] == b.lines[j - 1];) {
      a.kept[--i] = b.kept[--j] = true;
    }
  }

  // Returns a number for each candidate, which is the same for the same text.
  SequencePair find_candidates() {
    struct Known {
      uint32_t number;
      bool in_both;
    };
    std::unordered_map<std::string_view, Known> known;
    for (size_t i = 0; i < a.lines.size(); ++i) {
      if (!a.kept[i]) known.try_emplace(a.lines[i], Known{static_cast<uint32_t>(i), false});
    }
    SequencePair numbers;
    for (DiffSide* side : {&b, &a}) {
      for (size_t i = 0; i < side->lines.size(); ++i) {
        const auto found = side->kept[i] ? known.end() : known.find(side->lines[i]);
        if (found == known.end() || (side == &a && !found->second.in_both)) continue;
        found->second.in_both = true;
        (side == &a ? numbers.before : numbers.after).push_back(found->second.number);
        side->candidates.push_back(i);
      }
    }
    return numbers;
  }

  void keep_candidates() {
    for (DiffSide* side : {&a, &b}) side->set_kept({0, side->candidates.size()}, true);
  }

  [[nodiscard]] std::vector<Hunk> hunks() const;
};

std::vector<Hunk> Comparison::hunks() const {
  std::vector<Hunk> hunks;
  size_t shown = 0;  // old lines before this index are already in a hunk, or skipped
  const auto add_context = [&](size_t end) {
    for (; shown < end; ++shown) hunks.back().lines.push_back({' ', a.lines[shown]});
  };
  for (size_t i = 0, j = 0; i < a.lines.size() || j < b.lines.size();) {
    const bool keeps_old = i < a.lines.size() && a.kept[i];
    const bool keeps_new = j < b.lines.size() && b.kept[j];
    if (keeps_old && keeps_new && a.lines[i] == b.lines[j]) {
      ++i;
      ++j;
      continue;
    }
    // A review must never hide a changed line, whatever git answered.
    if ((keeps_old || i == a.lines.size()) && (keeps_new || j == b.lines.size()))
      fail("git diff gave an answer that does not fit its input");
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

}  // namespace

std::vector<std::vector<Hunk>> diff_lines(std::span<const TextChange> changes) {
  std::vector<Comparison> comparisons;
  // Most edits leave the candidates in their order, and need no search.
  std::vector<SequencePair> searches;
  std::vector<size_t> searched;  // for each search, an index into `comparisons`
  for (const auto& [before, after] : changes) {
    Comparison& comparison =
        comparisons.emplace_back(Comparison{DiffSide(before), DiffSide(after)});
    comparison.keep_common_ends();
    if (SequencePair numbers = comparison.find_candidates(); numbers.before == numbers.after) {
      comparison.keep_candidates();
    } else {
      searches.push_back(std::move(numbers));
      searched.push_back(comparisons.size() - 1);
    }
  }
  if (const auto replacements = searches.empty() ? std::nullopt : git_diff(searches)) {
    for (const size_t index : searched) comparisons[index].keep_candidates();
    for (const Replacement& replacement : *replacements) {
      Comparison& comparison = comparisons[searched.at(replacement.pair)];
      comparison.a.set_kept(replacement.before, false);
      comparison.b.set_kept(replacement.after, false);
    }
  }
  std::vector<std::vector<Hunk>> hunks;
  hunks.reserve(comparisons.size());
  for (const Comparison& comparison : comparisons) hunks.push_back(comparison.hunks());
  return hunks;
}

}  // namespace cordon::workspace
