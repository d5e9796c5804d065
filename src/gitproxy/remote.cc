#include "gitproxy/remote.h"

#include <algorithm>

#include "base/path.h"
#include "base/text.h"
#include "plan/host/git_settings.h"

namespace cordon::gitproxy {
namespace {

// As in git, the longest matching prefix wins. `rule` is "insteadof" or "pushinsteadof".
std::optional<std::string> rewritten(const std::string& url, const Settings& settings,
                                     std::string_view rule) {
  std::optional<std::string> best;
  size_t longest = 0;
  for (const protocol::GitSetting& each : settings) {
    const plan::GitConfigEntry key = plan::split_git_key(each.key);
    if (key.section != "url" || key.key != rule || !url.starts_with(each.value) ||
        (best && each.value.size() <= longest))
      continue;
    longest = each.value.size();
    best = key.subsection + url.substr(longest);
  }
  return best;
}

std::string choose_url(const Call& call, const protocol::GitRemoteGrant& grant, Direction direction,
                       const std::optional<std::string>& named) {
  const bool pushes = direction == Direction::push;
  const bool has_push_urls = pushes && !grant.push_urls.empty();
  for (const std::string& written : has_push_urls ? grant.push_urls : grant.urls) {
    const std::string usual = rewritten(written, call.settings(), "insteadof").value_or(written);
    std::string url = pushes && !has_push_urls
                          ? rewritten(written, call.settings(), "pushinsteadof").value_or(usual)
                          : usual;
    // Git inside has only some of the rules, and a placeholder for a password.
    const auto is_named = [&](const std::string& each) {
      return protocol::without_login(each) == protocol::without_login(*named);
    };
    if (!named || is_named(written) || is_named(usual) || is_named(url)) return url;
    if (!pushes) break;
  }
  throw Denied(fmt::format(
      "the remote {} has another URL in the sandbox than on the host, and only the host's is "
      "granted; give the new URL a remote of its own",
      grant.name));
}

}  // namespace

Remote open_remote(Call& call, const std::string& name, Direction direction,
                   const std::optional<std::string>& named_url) {
  call.use.remote = name;
  const auto& remotes = call.setup().remotes;
  const auto grant = std::ranges::find(remotes, name, &protocol::GitRemoteGrant::name);
  if (direction == Direction::push && (grant == remotes.end() || grant->branches.empty()))
    throw Denied(fmt::format("a push to {0} needs --git-push {0}:BRANCH", name));
  if (grant == remotes.end())
    throw Denied(fmt::format("a fetch from {0} needs --git-fetch {0}", name));
  call.read_settings();
  std::string text = choose_url(call, *grant, direction, named_url);
  const std::optional<protocol::GitUrl> url = protocol::parse_git_url(text);
  // Serving a local path or another transport would run programs that the repository names.
  if (!url) throw Denied(fmt::format("the remote {} has no plain HTTPS or SSH URL", name));
  call.use.url = protocol::without_login(text);
  call.configure_git({{"remote." + name + ".url", text},
                      {"protocol.version", "2"},
                      {"core.hookspath", join(call.directory(), "hooks")},
                      {"lfs.storage", join(call.directory(), "lfs")},
                      {"lfs.fetchinclude", ""},
                      {"lfs.fetchexclude", ""},
                      {"lfs.skipdownloaderrors", "false"}});
  return {*grant, std::move(text), *url};
}

}  // namespace cordon::gitproxy
