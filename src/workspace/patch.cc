#include "workspace/patch.h"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "workspace/change_set.h"

namespace cordon::workspace {
namespace {

// Files over either limit are treated as binary, and streamed.
constexpr size_t kMaxTextBytes = 8 << 20;
constexpr size_t kMaxLines = 200'000;

// These bound the memory of a batch, and the wait for its first patch.
constexpr size_t kBatchBytes = 4 << 20;
constexpr size_t kBatchFiles = 500;

constexpr const char* kHiddenText = "(hidden by Cordon)\n";

using Block = std::array<char, 64 << 10>;

}  // namespace

// One side of a file's patch.
class Version {
 public:
  Version(std::function<Fd()> open, const Stamp& stamp,
          std::optional<std::string> content = std::nullopt)
      : open_(std::move(open)),
        stamp_(stamp.is_file() || stamp.is_link() ? stamp : Stamp{}),
        content_(std::move(content)) {}

  [[nodiscard]] bool exists() const { return stamp_.exists(); }
  [[nodiscard]] bool is_link() const { return stamp_.is_link(); }
  [[nodiscard]] uint64_t size() const { return content_ ? content_->size() : stamp_.size; }
  [[nodiscard]] Version absent() const { return {nullptr, {}}; }
  [[nodiscard]] Fd open() const {
    return exists() && !content_ ? open_() : make_memory_file(content_.value_or(""));
  }

  [[nodiscard]] std::string_view git_mode() const {
    if (is_link()) return "120000";
    return (stamp_.mode & S_IXUSR) != 0 ? "100755" : "100644";
  }

  // Returns nullopt for a binary file.
  [[nodiscard]] std::optional<std::string> text() const {
    if (!exists()) return "";
    if (size() > kMaxTextBytes) return std::nullopt;
    std::string content = read_all(open(), kMaxTextBytes);
    const auto lines = static_cast<size_t>(std::ranges::count(content, '\n'));
    if (content.find('\0') != std::string::npos || lines > kMaxLines) return std::nullopt;
    return content;
  }

  [[nodiscard]] std::string blob_id() const {
    if (!exists()) return to_hex(std::string(kSha1Bytes, '\0'));
    Digest hash(kSha1Bytes);
    hash.add(fmt::format("blob {}", size()) + '\0');
    const Fd file = open();
    Block block;
    for (std::string_view bytes; !(bytes = read_up_to(file, block)).empty();) hash.add(bytes);
    return to_hex(hash.finish());
  }

 private:
  std::function<Fd()> open_;
  Stamp stamp_;
  std::optional<std::string> content_;  // shown in place of the file's
};

void write_hunk(const Hunk& hunk, const PatchSink& sink) {
  const auto range = [&](size_t start, char other_mark) {
    const size_t count =
        hunk.lines.size() - std::ranges::count(hunk.lines, other_mark, &DiffLine::mark);
    if (count == 1) return std::to_string(start + 1);
    return fmt::format("{},{}", count == 0 ? start : start + 1, count);
  };
  sink(PatchPart::range,
       fmt::format("@@ -{} +{} @@\n", range(hunk.old_start, '+'), range(hunk.new_start, '-')));
  for (const auto& [mark, text] : hunk.lines) {
    const PatchPart part =
        mark == ' ' ? PatchPart::context : (mark == '+' ? PatchPart::added : PatchPart::removed);
    sink(part, fmt::format("{}{}{}", mark, text, text.ends_with('\n') ? "" : "\n"));
    if (!text.ends_with('\n')) sink(PatchPart::context, "\\ No newline at end of file\n");
  }
}

namespace {

std::string base85_line(std::string_view bytes) {
  constexpr std::string_view kDigits =
      "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
  std::string line(1, kDigits[9 + bytes.size()]);  // the length, as A to Z and then a to z
  for (size_t at = 0; at < bytes.size(); at += 4) {
    uint32_t group = 0;
    for (size_t next = at; next < at + 4; ++next) {
      group = group << 8 | (next < bytes.size() ? static_cast<unsigned char>(bytes[next]) : 0);
    }
    line.append(5, ' ');
    for (size_t digit = 1; digit <= 5; ++digit, group /= 85)
      line[line.size() - digit] = kDigits[group % 85];
  }
  return line + '\n';
}

void write_literal(const Version& version, const PatchSink& sink) {
  constexpr size_t kBytesInLine = 52;
  sink(PatchPart::header, fmt::format("literal {}\n", version.size()));
  z_stream stream{};
  if (deflateInit(&stream, Z_BEST_SPEED) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, decltype(&deflateEnd)> cleanup(&stream, deflateEnd);
  const Fd file = version.open();
  Block input;
  Block output;
  std::string pending;
  for (int state = Z_OK; state != Z_STREAM_END;) {
    if (stream.avail_in == 0) {
      stream.avail_in = read_up_to(file, input).size();
      stream.next_in = reinterpret_cast<Bytef*>(input.data());
    }
    stream.next_out = reinterpret_cast<Bytef*>(output.data());
    stream.avail_out = output.size();
    state = deflate(&stream, stream.avail_in == 0 ? Z_FINISH : Z_NO_FLUSH);
    if (state != Z_OK && state != Z_STREAM_END) fail("a file changed while it was being read");
    pending.append(output.data(), output.size() - stream.avail_out);
    std::string_view rest = pending;
    while (rest.size() >= kBytesInLine || (state == Z_STREAM_END && !rest.empty())) {
      sink(PatchPart::data, base85_line(rest.substr(0, kBytesInLine)));
      rest.remove_prefix(std::min(rest.size(), kBytesInLine));
    }
    pending.erase(0, pending.size() - rest.size());
  }
  sink(PatchPart::data, "\n");
}

bool same_content(const Version& before, const Version& after) {
  return before.size() == after.size() && same_bytes(before.open(), after.open());
}

void write_file_patch(const std::string& path, const Version& before, const Version& after,
                      const std::vector<Hunk>* hunks, bool with_binary, const PatchSink& sink) {
  const auto header = [&](const std::string& line) { sink(PatchPart::header, line + "\n"); };
  const std::string old_name = quote_path("a/" + path);
  const std::string new_name = quote_path("b/" + path);
  header(fmt::format("diff --git {} {}", old_name, new_name));
  if (!before.exists()) {
    header(fmt::format("new file mode {}", after.git_mode()));
  } else if (!after.exists()) {
    header(fmt::format("deleted file mode {}", before.git_mode()));
  } else if (before.git_mode() != after.git_mode()) {
    header(fmt::format("old mode {}", before.git_mode()));
    header(fmt::format("new mode {}", after.git_mode()));
  }
  if (hunks != nullptr ? hunks->empty() : same_content(before, after)) return;

  if (hunks == nullptr) {
    if (!with_binary)
      return header(fmt::format("Binary files {} and {} differ", old_name, new_name));
    header(fmt::format("index {}..{}", before.blob_id(), after.blob_id()));
    header("GIT binary patch");
    return write_literal(after, sink);
  }
  // A tab marks the end of a name that has a space in it.
  const std::string_view end = path.find(' ') != std::string::npos ? "\t" : "";
  header(before.exists() ? fmt::format("--- {}{}", old_name, end) : "--- /dev/null");
  header(after.exists() ? fmt::format("+++ {}{}", new_name, end) : "+++ /dev/null");
  for (const Hunk& hunk : *hunks) write_hunk(hunk, sink);
}

std::optional<TextChange> read_texts(const Version& before, const Version& after) {
  std::optional<std::string> old_text = before.text();
  std::optional<std::string> new_text = old_text ? after.text() : std::nullopt;
  if (!old_text || !new_text) return std::nullopt;
  return TextChange{std::move(*old_text), std::move(*new_text)};
}

// For one half of a change between a file and a symlink, which git writes as a removal and an
// addition.
void write_half_patch(const std::string& path, const Version& before, const Version& after,
                      bool with_binary, const PatchSink& sink) {
  const std::optional<TextChange> texts = read_texts(before, after);
  const std::vector<Hunk> hunks = texts ? diff_lines({&*texts, 1}).front() : std::vector<Hunk>();
  write_file_patch(path, before, after, texts ? &hunks : nullptr, with_binary, sink);
}

}  // namespace

Differ::Readers& Differ::readers_for(const Change& change) {
  const StagedTree& tree = tree_of_(change);
  if (!readers_.contains(change.tree)) {
    readers_.emplace(change.tree, Readers{TreeReader(tree.host()), tree.reader(),
                                          std::make_unique<Screen>(tree, tree_of_(Change()))});
  }
  return readers_.at(change.tree);
}

// An agent can ask for a diff, so the diff must show no more than the sandbox does.
std::optional<std::string> Differ::screened_version(const Change& change) {
  auto& [host, staged, screen] = readers_for(change);
  if (change.merge) {
    const std::string base = change.merge->base.value_or("");
    const Verdict verdict = screen->judge(change.path, base);
    return verdict.is_hidden ? kHiddenText : verdict.masked.value_or(base);
  }
  if (!change.before.is_file()) return std::nullopt;
  const bool may_have_secrets =
      Screen::may_be_key(change.path, change.before.size) || screen->is_suspect(change.path);
  const Verdict verdict = may_have_secrets
                              ? screen->judge(change.path, host.read(change.path, kMaxMaskedBytes))
                              : Verdict();
  if (verdict.is_hidden || screen->hides(change.path)) return kHiddenText;
  return verdict.masked;
}

bool Differ::is_screened(const Change& change) {
  const ManifestEntry entry = tree_of_(change).manifest().at(change.path);
  Readers& readers = readers_for(change);
  return entry.has(ManifestEntry::masked | ManifestEntry::secret) ||
         readers.screen->hides(change.path) ||
         screened_version(
             {.path = change.path, .before = readers.host.stamp(change.path), .tree = change.tree});
}

// A format 1 tree has the real values until its next start.
std::optional<std::string> Differ::screened_edit(const Change& change) {
  auto& [host, staged, screen] = readers_for(change);
  if (!change.before.is_file() || !change.after.is_file() || !screen->is_suspect(change.path))
    return std::nullopt;
  const std::optional<std::string> real = host.read(change.path, kMaxMaskedBytes);
  const std::optional<std::string> own = staged.read(change.path, 2 * kMaxMaskedBytes);
  if (!real || !own || !screen->judge(change.path, *real).masked) return std::nullopt;
  return masking::mask_known_secrets(tree_of_(change).shown_path(change.path), *real, *own);
}

Version Differ::old_version(const Change& change) {
  if (open_other_) return {[this, &change] { return open_other_(change.path); }, change.before};
  TreeReader& host = readers_for(change).host;
  return {[&] { return host.open(change.path); },
          change.merge ? Stamp{change.merge->base_mode} : change.before, screened_version(change)};
}

Version Differ::new_version(const Change& change) {
  if (open_own_) return {[this, &change] { return open_own_(change.path); }, change.after};
  TreeReader& staged = readers_for(change).staged;
  // For a file of git's that is merged by its entries, `after` may describe the result.
  return {[&] { return staged.open(change.path); },
          change.is_harmless ? staged.stamp(change.path) : change.after,
          open_other_ ? std::nullopt : screened_edit(change)};
}

std::vector<Hunk> Differ::hunks_to_choose(const Change& change) {
  const bool is_edit = change.status() == 'M' && change.after.is_file() &&
                       old_version(change).exists() && !old_version(change).is_link();
  const std::vector<Hunk>* hunks = is_edit ? hunks_of(change) : nullptr;
  return hunks != nullptr ? *hunks : std::vector<Hunk>();
}

std::string Differ::with_hunks(const Change& change, const std::vector<bool>& chosen) {
  const std::vector<Hunk> hunks = hunks_to_choose(change);
  std::string_view rest = texts_.at(batch_.at(&change).value()).before;
  std::string text;
  size_t line = 0;
  const auto take_line = [&] {
    const std::string_view taken = rest.substr(0, std::min(rest.find('\n'), rest.size() - 1) + 1);
    rest.remove_prefix(taken.size());
    ++line;
    return taken;
  };
  for (size_t index = 0; index < hunks.size(); ++index) {
    if (!chosen.at(index)) continue;
    while (line < hunks[index].old_start) text += take_line();
    for (const DiffLine& each : hunks[index].lines) {
      if (each.mark != '+') take_line();
      if (each.mark != '-') text += each.text;
    }
  }
  return text.append(rest);
}

void Differ::compare_batch(const Change& first) {
  batch_.clear();
  texts_.clear();
  size_t bytes = 0;
  const auto add = [&](const Change& change) {
    auto texts = read_texts(old_version(change), new_version(change));
    batch_[&change] = texts ? std::optional(texts_.size()) : std::nullopt;
    if (!texts) return;
    bytes += texts->before.size() + texts->after.size();
    texts_.push_back(std::move(*texts));
  };
  add(first);
  const std::span rest = std::span(upcoming_).subspan(next_);
  if (const auto found = std::ranges::find(rest, &first); found != rest.end()) {
    next_ += static_cast<size_t>(found - rest.begin()) + 1;
    while (next_ < upcoming_.size() && bytes < kBatchBytes && batch_.size() < kBatchFiles)
      add(*upcoming_[next_++]);
  }
  hunks_ = diff_lines(texts_);
}

const std::vector<Hunk>* Differ::hunks_of(const Change& change) {
  if (!batch_.contains(&change)) compare_batch(change);
  const std::optional<size_t> index = batch_.at(&change);
  return index ? &hunks_[*index] : nullptr;
}

bool Differ::write_patch(const Change& change, bool with_binary, const PatchSink& sink) {
  const Version before = old_version(change);
  const Version after = new_version(change);
  if (!before.exists() && !after.exists()) return false;
  if (before.exists() && after.exists()) {
    if (before.is_link() != after.is_link()) {
      write_half_patch(change.path, before, after.absent(), with_binary, sink);
      write_half_patch(change.path, before.absent(), after, with_binary, sink);
      return true;
    }
    if (before.git_mode() == after.git_mode() && same_content(before, after)) return false;
  }
  write_file_patch(change.path, before, after, hunks_of(change), with_binary, sink);
  return true;
}

TextChange Differ::bytes_of(const Change& change, size_t limit) {
  const auto read = [&](const Version& version) {
    return version.size() > limit ? "" : read_all(version.open(), limit);
  };
  return {read(old_version(change)), read(new_version(change))};
}

LineCounts Differ::count_lines(const Change& change) {
  const std::vector<Hunk>* hunks = hunks_of(change);
  if (hunks == nullptr) return {.binary = true};
  LineCounts counts;
  for (const Hunk& hunk : *hunks) {
    counts.added += std::ranges::count(hunk.lines, '+', &DiffLine::mark);
    counts.removed += std::ranges::count(hunk.lines, '-', &DiffLine::mark);
  }
  return counts;
}

std::string listed_path(const Change& change) {
  const bool is_directory = (change.after.exists() ? change.after : change.before).is_directory();
  return quote_path(shown_path(change) + (is_directory ? "/" : ""));
}

std::string quote_path(std::string_view path) {
  if (path.find_first_of("\"\\") == std::string_view::npos && printable(path) == path) {
    return std::string(path);
  }
  constexpr std::string_view kEscaped = "\"\\\t\n\r";
  std::string quoted = "\"";
  for (const char letter : path) {
    const auto byte = static_cast<unsigned char>(letter);
    if (const size_t index = kEscaped.find(letter); index != std::string_view::npos) {
      quoted += {'\\', std::string_view("\"\\tnr")[index]};
    } else if (byte < 0x20 || byte >= 0x7f) {
      quoted += fmt::format("\\{:03o}", byte);
    } else {
      quoted += letter;
    }
  }
  return quoted + '"';
}

}  // namespace cordon::workspace
