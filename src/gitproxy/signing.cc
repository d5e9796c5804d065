#include "gitproxy/signing.h"

#include "base/path.h"
#include "base/text.h"
#include "masking/words.h"
#include "protocol/git_wire.h"

namespace cordon::gitproxy {
namespace {

// Takes the lines of an object's header one by one.
class ObjectHeader {
 public:
  explicit ObjectHeader(std::string_view text) : rest_(text) {}

  std::optional<std::string_view> take(std::string_view name) {
    const size_t end = rest_.find('\n');
    if (end == std::string_view::npos || !rest_.starts_with(name) || rest_[name.size()] != ' ')
      return std::nullopt;
    const std::string_view value = rest_.substr(name.size() + 1, end - name.size() - 1);
    rest_.remove_prefix(end + 1);
    return value;
  }

  bool take_id(std::string_view name) { return protocol::is_hex_id(take(name).value_or("")); }

  // "NAME <ADDRESS> SECONDS +ZONE"
  bool take_person(std::string_view name) {
    const std::string_view value = take(name).value_or("");
    const size_t end = value.rfind("> ");
    if (end == std::string_view::npos || value.find('<') > end) return false;
    const std::vector<std::string_view> date = split(value.substr(end + 2), ' ');
    return date.size() == 2 && parse_number<int64_t>(date[0]) && date[1].size() == 5;
  }

  // Skips the headers that may follow those of a commit. A merged tag has continuation lines.
  void skip_optional() {
    while (take("encoding") || take("mergetag") || take("change-id") || take("")) {
    }
  }

  [[nodiscard]] bool has(std::string_view start) const { return rest_.starts_with(start); }
  [[nodiscard]] std::string_view subject() const {
    return rest_.substr(1, rest_.find('\n', 1) - 1);
  }

 private:
  std::string_view rest_;
};

std::string with_home(const Call& call, const std::string& path) {
  return path.starts_with("~/") ? call.setup().scope.home + path.substr(1) : path;
}

std::string sign_with_ssh(const Call& call, const std::string& object) {
  std::string key = call.setting("user.signingkey");
  if (const std::string command = call.setting("gpg.ssh.defaultkeycommand");
      key.empty() && !command.empty()) {
    key = call.tools().run({"sh", "-c", command});
    key.resize(std::min(key.size(), key.find('\n')));
  }
  if (key.empty())
    fail("git on the host has neither user.signingKey nor gpg.ssh.defaultKeyCommand");
  std::string key_file = with_home(call, key);
  if (key.starts_with("key::") || key.starts_with("ssh-")) {
    key_file = join(call.directory(), "key.pub");
    create_file(kCurrentDirectory, key_file, key.substr(key.starts_with("key::") ? 5 : 0), S_IRUSR);
  }
  const std::string file = join(call.directory(), "object");
  create_file(kCurrentDirectory, file, object, S_IRUSR);
  call.tools().run({with_home(call, call.setting("gpg.ssh.program", "ssh-keygen")), "-Y", "sign",
                    "-n", "git", "-f", key_file, file});
  return read_file(kCurrentDirectory, file + ".sig");
}

std::string sign_with_gpg(const Call& call, const std::string& format, const std::string& object) {
  const std::string usual = format == "x509" ? "gpgsm" : call.setting("gpg.program", "gpg");
  std::string key = call.setting("user.signingkey");
  if (key.empty()) {
    key = call.tools().run({"git", "var", "GIT_COMMITTER_IDENT"});
    key.resize(key.rfind('>') + 1);
  }
  const std::string program = with_home(call, call.setting("gpg." + format + ".program", usual));
  return call.tools().run({program, "--status-fd=2", "-bsau", key}, object);
}

}  // namespace

std::optional<std::string> describe_signable(std::string_view object) {
  constexpr size_t kMaxSubject = 200;
  if (object.find('\0') != std::string_view::npos) return std::nullopt;
  ObjectHeader header(object);
  std::string kind = "commit";
  if (header.has("tree ")) {
    bool is_sound = header.take_id("tree");
    while (is_sound && header.has("parent ")) is_sound = header.take_id("parent");
    if (!is_sound || !header.take_person("author") || !header.take_person("committer"))
      return std::nullopt;
    header.skip_optional();
  } else {
    if (!header.take_id("object") ||
        !masking::is_any(header.take("type").value_or(""), {"commit", "tree", "blob", "tag"}))
      return std::nullopt;
    const std::optional<std::string_view> name = header.take("tag");
    if (!name || !header.take_person("tagger")) return std::nullopt;
    kind = fmt::format("tag {}", name->substr(0, kMaxSubject));
  }
  if (!header.has("\n")) return std::nullopt;
  return fmt::format("{} ({}): {}", kind, object.substr(0, object.find('\n')),
                     header.subject().substr(0, kMaxSubject));
}

void serve(Call& call, const protocol::git_request::Sign& request) {
  call.use.action = "sign";
  if (!call.setup().signs) throw Denied("signing with your key needs --git-sign");
  const std::optional<std::string> subject = describe_signable(request.object);
  if (!subject) throw Denied("--git-sign signs only commits and tags");
  call.use.subject = *subject;
  call.read_settings();
  call.configure_git({});
  const std::string format = call.setting("gpg.format", "openpgp");
  if ((format == "ssh") != request.is_ssh)
    fail("gpg.format is {} on the host, and must be the same in the sandbox", format);
  call.log("allowed");
  call.send(request.is_ssh ? sign_with_ssh(call, request.object)
                           : sign_with_gpg(call, format, request.object));
}

}  // namespace cordon::gitproxy
