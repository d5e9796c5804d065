#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "guest/git_helpers/helpers.h"
#include "guest/git_helpers/proxy_call.h"
#include "sys/files.h"

namespace cordon::guest {
namespace {

std::string sign_on_host(bool is_ssh, std::string object) {
  std::string signature;
  ProxyCall(protocol::git_request::Sign{is_ssh, std::move(object)}).receive([&](auto bytes) {
    signature += bytes;
  });
  return signature;
}

int run_real_signer(const char* name, Argv arguments) {
  arguments.insert(arguments.begin(), name);
  try {
    return run_inside(arguments, STDIN_FILENO, STDOUT_FILENO);
  } catch (const Error& error) {
    tell_user(error.what());
    return 1;
  }
}

// Git 2.39 discards what gpg writes to standard error, so that is replaced with git's own.
void borrow_gits_errors() {
  const Fd errors = try_open(kCurrentDirectory, fmt::format("/proc/{}/fd/2", getppid()),
                             O_WRONLY | O_NOCTTY | O_NONBLOCK);
  // A regular file would get another offset than git's.
  if (errors && !S_ISREG(stat_of(errors).st_mode)) dup2(errors.get(), STDERR_FILENO);
}

// Git passes --keyid-format only to gpg, and only to verify.
const char* real_signer_for(const Argv& arguments, bool signs) {
  if (arguments.front() == "-Y") return "ssh-keygen";
  const bool is_x509 = signs ? trim(ask_git({"config", "gpg.format"})) == "x509"
                             : !arguments.front().starts_with("--keyid-format=");
  return is_x509 ? "gpgsm" : "gpg";
}

}  // namespace

// Verifying needs no secret, so it is left to the real program. So is signing without the option,
// as the sandbox may have a key of its own.
int run_signer(const Argv& arguments) {
  const bool is_ssh = arguments.front() == "-Y";
  const bool signs = arguments.size() > 2 && arguments[1] == (is_ssh ? "sign" : "-bsau");
  if (!signs || git_calls_directory().empty()) {
    const int status = run_real_signer(real_signer_for(arguments, signs), arguments);
    if (!signs || status == 0) return status;
    if (!is_ssh) borrow_gits_errors();
    fail("signing with your key needs --git-sign");
  }
  if (is_ssh) {
    if (arguments.size() < 5 || arguments[2] != "-n" || arguments[3] != "git")
      fail("--git-sign signs only commits and tags");
    const std::string& file = arguments.back();
    overwrite_file(kCurrentDirectory, file + ".sig",
                   sign_on_host(true, read_file(kCurrentDirectory, file)));
    return 0;
  }
  const Fd status = duplicate(STDERR_FILENO);
  borrow_gits_errors();
  write_all(STDOUT_FILENO, sign_on_host(false, read_all(STDIN_FILENO)), "the signature");
  write_all(status, "[GNUPG:] BEGIN_SIGNING\n[GNUPG:] SIG_CREATED D\n", "to git");
  return 0;
}

}  // namespace cordon::guest
