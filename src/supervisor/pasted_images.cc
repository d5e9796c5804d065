#include "supervisor/pasted_images.h"

#include <algorithm>

#include "base/path.h"
#include "base/text.h"
#include "policy/request_path.h"
#include "supervisor/terminal.h"
#include "sys/debug_log.h"
#include "sys/resolve.h"
#include "sys/subprocess.h"

namespace cordon::supervisor {
namespace {

constexpr std::string_view kPasteStart = "\x1b[200~";
constexpr std::string_view kPasteEnd = "\x1b[201~";
constexpr size_t kMaxPastedImages = 16;
constexpr off_t kMaxPastedImageBytes = 64 << 20;

std::string path_of_file_url(std::string_view url) {
  url.remove_prefix(std::min(url.find('/', sizeof "file:/"), url.size()));
  return policy::unescape_url(url);
}

bool is_image_file(const ResolvedPath& file) {
  using namespace std::string_view_literals;
  if (!file.exists() || !S_ISREG(file.status.st_mode) || file.status.st_size > kMaxPastedImageBytes)
    return false;
  const Fd opened = try_open(kCurrentDirectory, file.path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
  std::string head(12, '\0');
  if (!opened || read(opened.get(), head.data(), head.size()) != std::ssize(head)) return false;
  return head.starts_with("\x89PNG\r\n\x1a\n"sv) || head.starts_with("\xff\xd8\xff"sv) ||
         head.starts_with("GIF87a") || head.starts_with("GIF89a") ||
         (head.starts_with("RIFF") && head.ends_with("WEBP"));
}

// Without blanks or quotes, the new path needs no quoting.
std::string name_for_copy(std::string_view path) {
  std::string name =
      fmt::format("{}-{}", random_hex(3),
                  base_name(path).substr(std::max<size_t>(base_name(path).size(), 100) - 100));
  std::ranges::replace_if(
      name, [](unsigned char byte) { return std::isalnum(byte) == 0 && byte != '.'; }, '-');
  return name;
}

}  // namespace

std::optional<std::string_view> PasteDetector::pasted_in(std::string_view keys) {
  const bool starts_outside = !is_in_string_;
  for (const char key : keys) {
    if (is_after_escape_ && key == '\\') is_in_string_ = false;
    if (is_after_escape_ && !is_in_string_ &&
        std::string_view("]P_^X").find(key) != std::string_view::npos) {
      is_in_string_ = true;
      may_end_with_bell_ = key == ']';
    }
    if (key == '\a' && may_end_with_bell_) is_in_string_ = false;
    is_after_escape_ = key == '\x1b';
  }
  const bool is_bracketed = keys.starts_with(kPasteStart) && keys.ends_with(kPasteEnd);
  if (is_bracketed) {
    // No string holds an escape, so one that is still open came from a key such as Alt-].
    is_in_string_ = false;
    keys = keys.substr(kPasteStart.size(), keys.size() - kPasteStart.size() - kPasteEnd.size());
  }
  if ((!starts_outside && !is_bracketed) || is_in_string_ || keys.size() < 4 ||
      keys.find('\x1b') != std::string_view::npos)
    return std::nullopt;
  return keys;
}

std::vector<std::string> paths_in_paste(std::string_view text) {
  text = trim(text);
  if (!text.starts_with('/') && !text.starts_with("file://") && !text.starts_with("'/") &&
      !text.starts_with("\"/"))
    return {};
  if (text.starts_with('/') && try_stat(kCurrentDirectory, std::string(text)))
    return {std::string(text)};
  std::vector<std::string> words(1);
  char quote = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '\\' && quote != '\'' && at + 1 < text.size()) {
      words.back() += text[++at];
    } else if (quote != 0 ? letter == quote : letter == '\'' || letter == '"') {
      quote = quote != 0 ? '\0' : letter;
    } else if (quote != 0 || std::isspace(static_cast<unsigned char>(letter)) == 0) {
      words.back() += letter;
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  for (std::string& word : words) {
    if (word.starts_with("file://")) word = path_of_file_url(word);
    if (!word.starts_with('/') || word.find('\0') != std::string::npos) return {};
  }
  return words;
}

bool PastedImages::intercept(std::string_view keys) {
  const std::optional<std::string_view> text = detector_.pasted_in(keys);
  const std::vector<std::string> paths = text ? paths_in_paste(*text) : std::vector<std::string>();
  if (paths.size() > kMaxPastedImages) return false;
  std::vector<std::string> words;
  for (const std::string& path : paths) {
    const ResolvedPath file = resolve_path(path);
    // The sandbox has its own version of a project's file, or is not meant to see it.
    if (is_within(normalize(path), target_.workspace) || is_within(file.path, target_.workspace) ||
        !is_image_file(file)) {
      words.push_back(shell_word(path));
      continue;
    }
    words.push_back(fmt::format("{}/.cordon-pasted-{}", target_.home, name_for_copy(path)));
    debug("copying the pasted image {}", file.path);
    copiers_.push_back(start_program(
        {.argv = {"/proc/self/exe", "cp", file.path, target_.sandbox + ":" + words.back()},
         .environment = current_environment(),
         .directory = ""}));
  }
  if (copiers_.empty()) return false;
  original_ = keys;
  const size_t start = trim(*text).data() - keys.data();
  rewritten_ = std::string(keys).replace(start, trim(*text).size(), join_strings(words, " "));
  return true;
}

void PastedImages::watch(Poller& poller, const std::function<void(std::string keys)>& send) {
  if (copiers_.empty()) return;
  poller.watch(copiers_.back().pidfd(), POLLIN, [this, send] {
    if (copiers_.back().wait() != 0) {
      rewritten_ = original_;
      ring_terminal("the image could not be copied in; `cordon cp` will say why",
                    [](const std::string& /*text*/) {});
    }
    copiers_.pop_back();
    if (copiers_.empty()) send(std::move(rewritten_));
  });
}

}  // namespace cordon::supervisor
