#include "ssh/host_key.h"

#include "base/error.h"
#include "base/path.h"
#include "ops/ssh_config.h"
#include "sys/files.h"

namespace cordon::ssh {
namespace {

constexpr const char* kHostKeyFile = "host_key";

std::string take_text(char* text) {
  std::string copy = text != nullptr ? text : "";
  ssh_string_free_char(text);
  return copy;
}

}  // namespace

Key load_host_key(const state::StateDirectory& state) {
  make_directory(state.fd(), ops::kSshDirectory, 0700);
  const Fd directory = open_file(state.fd(), ops::kSshDirectory, kOpenDirectory);
  lock_exclusively(directory, "the ssh host key");
  ssh_key key = nullptr;
  char* text = nullptr;
  const std::string stored = try_read_file(directory, kHostKeyFile).value_or("");
  if (ssh_pki_import_privkey_base64(stored.c_str(), nullptr, nullptr, nullptr, &key) != SSH_OK) {
    if (ssh_pki_generate(SSH_KEYTYPE_ED25519, 0, &key) != SSH_OK ||
        ssh_pki_export_privkey_base64(key, nullptr, nullptr, nullptr, &text) != SSH_OK)
      fail("libssh cannot make an Ed25519 key");
    replace_file(directory, kHostKeyFile, take_text(text));
  }
  Key owned(key, ssh_key_free);
  if (ssh_pki_export_pubkey_base64(key, &text) != SSH_OK) fail("libssh cannot export the host key");
  const std::string line = fmt::format("{} ssh-ed25519 {}\n", ops::kSshHostAlias, take_text(text));
  if (try_read_file(directory, ops::kSshKnownHosts) != line)
    replace_file(directory, ops::kSshKnownHosts, line);
  return owned;
}

}  // namespace cordon::ssh
