#include "gitproxy/call.h"

#include "base/framing.h"
#include "base/text.h"
#include "gitproxy/config_reader.h"
#include "gitproxy/credentials.h"
#include "plan/host/git_settings.h"
#include "plan/host/user_git.h"
#include "protocol/git_wire.h"
#include "sys/packets.h"
#include "sys/poller.h"

namespace cordon::gitproxy {
namespace {

void blank_out(std::string& text, std::string_view secret) {
  constexpr size_t kMinSecretBytes = 4;
  if (secret.size() < kMinSecretBytes) return;
  for (size_t at = 0; (at = text.find(secret, at)) != std::string::npos; at += 3)
    text.replace(at, secret.size(), "...");
}

void blank_out_login(std::string& text, std::string_view written) {
  const std::optional<protocol::GitUrl> url = protocol::parse_git_url(written);
  if (url && !url->is_ssh) blank_out(text, url->login.substr(url->login.find(':') + 1));
}

}  // namespace

void Call::send(std::string_view bytes) const {
  write_all(connection_, frame_of(protocol::GitReply{false, std::string(bytes)}), "to the sandbox");
}

void Call::finish(std::string_view failure) {
  directory_.reset();
  write_all(connection_, frame_of(protocol::GitReply{true, std::string(failure)}),
            "to the sandbox");
}

void Call::log(std::string_view decision, std::string_view subject, std::string_view reason) const {
  constexpr size_t kMaxField = 1500;
  protocol::GitUse entry = use;
  entry.decision = decision;
  entry.reason = reason;
  if (!subject.empty()) entry.subject = subject;
  for (std::string* field : {&entry.remote, &entry.url, &entry.subject, &entry.reason})
    field->resize(std::min(field->size(), kMaxField));
  std::optional<Packet> answer;
  if (send_packet(reports_, encoded(entry)) == 0) {
    Poller poller;
    poller.watch(reports_, POLLIN, [&] { answer = receive_packet(reports_); });
    poller.wait();
  }
  if (!answer || answer->bytes.empty()) fail("the audit log is closed");
}

std::string Call::scrubbed(std::string text) const {
  for (const protocol::GitRemoteGrant& remote : setup_.remotes) {
    for (const std::string& url : remote.urls) blank_out_login(text, url);
    for (const std::string& url : remote.push_urls) blank_out_login(text, url);
  }
  for (const protocol::GitSetting& each : settings_) {
    blank_out_login(text, plan::split_git_key(each.key).subsection + "/");
    blank_out_login(text, each.value);
    // The shell quotes a credential helper that it cannot run.
    if (is_credential(each) && each.value.find(' ') != std::string::npos)
      blank_out(text, std::string_view(each.value).substr(each.value.starts_with('!') ? 1 : 0));
  }
  const std::string kept(trim(without_credentials(text)));
  return kept.empty() ? "the host's error message is withheld, as it may hold a credential" : kept;
}

void Call::read_settings() {
  directory_.emplace(setup_.scratch);
  make_empty_repository(directory(), "");
  for (ReadSetting& each :
       ConfigReader(setup_.scope, tools_, setup_.scratch, setup_.branch).read()) {
    // The only includes that are left are those of untrusted files.
    if (each.setting.key != "include.path") settings_.push_back(std::move(each.setting));
  }
  settings_.insert(settings_.end(), setup_.local.begin(), setup_.local.end());
}

void Call::configure_git(const Settings& more) {
  Settings settings = settings_;
  std::erase_if(settings, [](const protocol::GitSetting& each) {
    const plan::GitConfigEntry key = plan::split_git_key(each.key);
    return key.section == "url" || (key.section == "remote" && !key.key.starts_with("proxy"));
  });
  settings.insert(settings.end(), more.begin(), more.end());
  tools_.use(settings, directory());
}

std::string Call::setting(std::string_view key, std::string_view fallback) const {
  const protocol::GitSetting* found = plan::find_git_setting(settings_, key);
  return found != nullptr ? found->value : std::string(fallback);
}

}  // namespace cordon::gitproxy
