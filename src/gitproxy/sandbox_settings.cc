#include "gitproxy/sandbox_settings.h"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "gitproxy/config_reader.h"
#include "gitproxy/credentials.h"
#include "masking/masking.h"
#include "masking/words.h"
#include "plan/host/caller.h"
#include "plan/host/entries.h"
#include "plan/host/git_settings.h"
#include "protocol/git_wire.h"

namespace cordon::gitproxy {
namespace {

using masking::is_any;
using protocol::GitSetting;

constexpr off_t kMaxCopiedBytes = 256 << 10;
constexpr off_t kMaxScriptBytes = 1 << 20;
constexpr size_t kMaxHookFiles = 100;
constexpr int kMaxHookDepth = 2;

// These need a daemon, a key, a CA or a route that the sandbox lacks, or are refused in a push.
bool cannot_work_inside(const GitSetting& setting) {
  const plan::GitConfigEntry key = plan::split_git_key(setting.key);
  if (key.section == "url") {
    // HTTPS can be allowed without any login, and SSH cannot.
    const auto to = protocol::parse_git_url(key.subsection + "x");
    return to && to->is_ssh && setting.value.starts_with("http");
  }
  return is_any(key.section, {"fsmonitor", "maintenance", "trace2"}) ||
         (key.section == "gpg" && key.key == "program") ||
         (key.section == "http" && is_any(key.key, {"sslcainfo", "sslcapath", "pinnedpubkey"})) ||
         is_any(setting.key,
                {"core.fsmonitor", "core.fsmonitorhookversion", "push.gpgsign", "push.followtags",
                 "core.usebuiltinfsmonitor", "push.pushoption", "push.negotiate", "lfs.storage"});
}

bool names_a_text_file(std::string_view key) {
  return is_any(key, {"core.excludesfile", "core.attributesfile", "commit.template", "mailmap.file",
                      "blame.ignorerevsfile", "diff.orderfile", "fsck.skiplist",
                      "format.signaturefile", "gpg.ssh.allowedsignersfile"});
}

void add_once(std::vector<std::string>& list, const std::string& item) {
  if (std::ranges::count(list, item) == 0) list.push_back(item);
}

class SettingsChooser {
 public:
  explicit SettingsChooser(const protocol::GitScope& scope) : scope_(scope) {}

  protocol::GitSettings choose() {
    std::vector<ReadSetting> all = reader_.read();
    for (const auto& [key, name] : {std::pair{"core.excludesfile", "git/ignore"},
                                    {"core.attributesfile", "git/attributes"}}) {
      const std::string path = join(plan::settings_home(scope_.home), name);
      const auto file = reader_.consult(path);
      if (file && file->exists()) add_text_file({key, path});
    }
    // The sandbox sees this file even if the user's git reads another.
    std::set<std::string> files = {"/etc/gitconfig"};
    for (ReadSetting& each : all) {
      if (!each.origin.empty()) files.insert(each.origin);
      add(std::move(each));
    }
    for (const std::string& file : files) screen_whole(file);
    return std::move(result_);
  }

 private:
  // A sandbox may have been given the usual temporary directory.
  [[nodiscard]] std::string temporary_directory() const {
    for (const std::string& path : {environment_value("TMPDIR"), std::string("/tmp"),
                                    std::string("/var/tmp"), std::string("/dev/shm")}) {
      if (path.starts_with('/') && access(path.c_str(), W_OK) == 0 &&
          !is_untrusted(resolve_path(path), scope_))
        return path;
    }
    return scope_.home;
  }

  // Comments count too.
  void screen_whole(const std::string& file) {
    if (!reader_.consult(file)) return;
    const std::string text = try_read_file(kCurrentDirectory, file).value_or("");
    if (masking::mask_secrets(".gitconfig", text) != text) add_once(result_.unsafe_files, file);
  }

  // Without its command, a filter that encrypts would let the plain text into a commit.
  void add_stand_in(const GitSetting& setting, const plan::GitConfigEntry& key) {
    const std::string say = fmt::format(
        "echo 'cordon: this {} is left out, as it may hold a credential' >&2", key.section);
    const auto set = [&](const std::string& name, const std::string& value) {
      result_.list.push_back({.key = name, .value = value, .part = setting.part});
    };
    if (is_credential({setting.key, "x"})) return;
    if (key.section == "alias") set(setting.key, "!" + say + "; false");
    if (key.section == "hook" && key.key == "command") set(setting.key, say + "; true");
    if (key.section != "filter") return;
    set(setting.key, say + "; false");
    set("filter." + key.subsection + ".required", "true");
  }

  void add(ReadSetting read) {
    GitSetting& setting = read.setting;
    const plan::GitConfigEntry key = plan::split_git_key(setting.key);
    if (key.section == "cordon" || setting.kind == GitSetting::Kind::branch_include)
      return result_.list.push_back(std::move(setting));
    if (is_credential(setting) || cannot_work_inside(setting)) {
      add_once(result_.keys_left_out,
               key.section + (key.subsection.empty() ? "." : ".*.") + key.key);
      if (!read.origin.empty() && !only_names_a_helper(setting))
        add_once(result_.unsafe_files, read.origin);
      return add_stand_in(setting, key);
    }
    // Git inside may see that file itself, and would then sign without a key.
    if (key.key == "gpgsign" && !read.origin.empty()) add_once(result_.unsafe_files, read.origin);
    if (names_a_text_file(setting.key)) return add_text_file(std::move(setting));
    const bool names_hooks = is_any(setting.key, {"core.hookspath", "init.templatedir"});
    if (const std::string path = names_hooks ? reader_.expand(setting.value) : ""; !path.empty()) {
      setting.value = path;
      add_hooks(path, 0);
    }
    result_.list.push_back(std::move(setting));
  }

  // A relative path, or one in the project, means the same inside.
  void add_text_file(GitSetting setting) {
    constexpr std::string_view kOptional = ":(optional)";
    const std::string path = reader_.expand(
        setting.value.substr(setting.value.starts_with(kOptional) ? kOptional.size() : 0));
    if (const auto file = path.empty() ? std::nullopt : reader_.consult(path);
        file && file->exists() && S_ISREG(file->status.st_mode) &&
        file->status.st_size <= kMaxCopiedBytes) {
      setting.kind = GitSetting::Kind::file;
      setting.value = file->path;
      setting.content = without_credentials(try_read_file(kCurrentDirectory, path).value_or(""));
    }
    result_.list.push_back(std::move(setting));
  }

  // Programs and what scripts load, but nothing else: the directory may be ~/.config/git or ~/bin.
  void add_hooks(const std::string& directory, int depth) {
    const std::optional<ResolvedPath> resolved = reader_.consult(directory);
    if (!resolved || !resolved->is_directory() || depth > kMaxHookDepth) return;
    const bool is_for_hooks = masking::has_any(base_name(directory), {"hook", "template"});
    for (const DirectoryEntry& entry : plan::entries_of(directory)) {
      const std::string path = join(directory, entry.name);
      if (entry.name.starts_with('.') || entry.name.ends_with(".sample")) continue;
      if (S_ISDIR(entry.type)) {
        if (is_for_hooks || entry.name.ends_with(".d")) add_hooks(path, depth + 1);
      } else if (const auto file = reader_.consult(path); file && file->exists()) {
        add_hook(path, file->status);
      }
    }
  }

  void add_hook(const std::string& path, const Stat& status) {
    const bool is_program = (status.st_mode & S_IXUSR) != 0;
    const bool is_loaded = masking::ends_with_any(
        path, {".sh", ".bash", ".py", ".rb", ".pl", ".pm", ".js", "/info/exclude"});
    if (!S_ISREG(status.st_mode) || !(is_program || is_loaded)) return;
    std::string text(std::min(status.st_size, kMaxScriptBytes), '\0');
    const Fd file = try_open(kCurrentDirectory, path, O_RDONLY);
    const bool is_binary = file && read_up_to(file, text).starts_with("\177ELF");
    const bool is_safe =
        file && (is_binary || (status.st_size <= kMaxScriptBytes && !has_credential(text)));
    add_once(
        is_safe && result_.hooks.size() < kMaxHookFiles ? result_.hooks : result_.hooks_left_out,
        path);
  }

  const protocol::GitScope& scope_;
  HostTools tools_{scope_};
  ConfigReader reader_{scope_, tools_, temporary_directory(), std::nullopt};
  protocol::GitSettings& result_ = reader_.result;
};

}  // namespace

protocol::GitSettings settings_for_sandbox(const protocol::GitScope& scope) {
  return SettingsChooser(scope).choose();
}

}  // namespace cordon::gitproxy
