#include "plan/git_proxy_plan.h"

#include "base/error.h"
#include "base/text.h"
#include "plan/host/git_settings.h"
#include "protocol/git_wire.h"

namespace cordon::plan {
namespace {

// git-lfs chooses its transfer agent by the endpoint's URL. This one is never contacted.
constexpr const char* kLfsEndpoint = "https://cordon.invalid/";

std::string choose_calls_directory(MountTree& tree) {
  if (std::optional<std::string> path = private_directory(".cordon-git", tree)) return *path;
  throw Unsupported("needs a private /dev/shm or /tmp for --git-fetch, --git-push and --git-sign");
}

// `vcs` leaves the remote's URL as other tools expect it. Git looks for the helper
// `git remote-cordon` among the aliases too, so nothing has to be on PATH.
std::string granted_remotes_config(const GitPlan& git, const std::string& guest) {
  if (git.proxy.remotes.empty()) return "";
  std::string text;
  const auto set = [&](const std::string& key, const std::string& value) {
    text += git_config_text(key, value);
  };
  set("alias.remote-cordon", "!" + shell_line({guest, protocol::kGuestGitRemoteArgument}));
  set("protocol.cordon.allow", "always");
  set("lfs.customtransfer.cordon.path", guest);
  set("lfs.customtransfer.cordon.args", protocol::kGuestGitLfsArgument);
  set("lfs.customtransfer.cordon.concurrent", "false");
  set(fmt::format("lfs.{}.standalonetransferagent", kLfsEndpoint), "cordon");
  set(fmt::format("lfs.{}.locksverify", kLfsEndpoint), "false");
  for (const protocol::GitRemoteGrant& remote : git.proxy.remotes) {
    set("remote." + remote.name + ".vcs", "cordon");
    set("remote." + remote.name + ".lfsurl", kLfsEndpoint);
  }
  return text;
}

// Git goes on as it would without these, and they speak up only when it lacks a login or a route.
std::string other_remotes_config(const std::vector<protocol::GitRemoteGrant>& remotes,
                                 GitPlan& git) {
  std::string text;
  std::string ssh_hints;
  for (const protocol::GitRemoteGrant& remote : remotes) {
    const std::optional<protocol::GitUrl> url = protocol::parse_git_url(remote.urls.front());
    if (!url) continue;
    const std::string hint = printable(
        fmt::format("git can use your login for {0} with --git-fetch {0} or --git-push {0}:BRANCH",
                    remote.name));
    if (remote.name == "origin" || !git.hints.contains(url->host)) git.hints[url->host] = hint;
    const std::string say = fmt::format("echo {} >&2", shell_word("cordon: " + hint));
    if (url->is_ssh) {
      ssh_hints += fmt::format("*{}*) {};; ", shell_word(url->path), say);
    } else {
      text += git_config_text(
          fmt::format("credential.{}.helper", protocol::without_login(remote.urls.front())),
          fmt::format("!f() {{ test \"$1\" != get || {}; }}; f", say));
    }
  }
  if (ssh_hints.empty()) return text;
  return text + git_config_text("ssh.variant", "ssh") +
         git_config_text("core.sshCommand",
                         fmt::format("f() {{ \"${{GIT_SSH:-ssh}}\" \"$@\"; s=$?; test $s != 255 || "
                                     "case $* in {}esac; return $s; }}; f",
                                     ssh_hints));
}

// The host chooses the key. Git only needs to have one for the ssh format.
std::string signer_config(const std::string& guest) {
  std::string text = git_config_text("user.signingKey", "key::on-the-host");
  for (const char* format : {"openpgp", "x509", "ssh"})
    text += git_config_text(fmt::format("gpg.{}.program", format), guest);
  return text;
}

}  // namespace

std::string path_inside(const std::string& path, MountTree& tree) {
  const Mount* cover = tree.has_mounts() ? nullptr : tree.mount_containing(path);
  if (cover == nullptr) return path;
  if (cover->kind == Mount::Kind::memory) return tree.plan().scratch + path;
  return join(cover->source, relative_to(path, cover->target));
}

std::optional<std::string> private_directory(std::string_view name, MountTree& tree) {
  for (const char* top : {"/dev/shm", "/tmp"}) {
    const Mount* cover = tree.mount_containing(top);
    if (cover != nullptr && cover->kind == Mount::Kind::memory)
      return path_inside(join(top, name), tree);
  }
  return std::nullopt;
}

GitProxyConfig plan_git_proxy(const Facts& facts, MountTree& tree) {
  Plan& plan = tree.plan();
  GitPlan& git = plan.git;
  const std::string guest = path_inside(kGuestPath, tree);
  GitProxyConfig config{.in_repository = granted_remotes_config(git, guest) +
                                         other_remotes_config(facts.git.other_remotes, git)};
  if (git.proxy.signs || !git.proxy.remotes.empty()) {
    git.calls_directory = choose_calls_directory(tree);
    config.everywhere = git_config_text(protocol::kGitCallsKey, git.calls_directory);
  }
  if (git.proxy.signs) {
    config.everywhere += signer_config(guest);
  } else if (facts.git.knows_signing) {
    config.in_repository += signer_config(guest);  // so that `git commit -S` names the option
  }
  git.goes_unsigned = facts.git.signs_commits && !git.proxy.signs;
  // Otherwise the run's summary says it, and only if there are commits.
  if (git.goes_unsigned &&
      (plan.is_detached || plan.mode == policy::WorkspaceMode::direct || plan.staging.auto_applies))
    plan.notices.emplace_back(kUnsignedNotice);
  return config;
}

}  // namespace cordon::plan
