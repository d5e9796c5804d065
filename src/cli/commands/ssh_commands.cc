// ssh-config, and the proxy command that it names.
#include <unistd.h>

#include "cli/commands.h"
#include "cli/output.h"
#include "ops/ssh_config.h"
#include "plan/host/facts.h"
#include "sys/subprocess.h"

namespace cordon::cli {

int ssh_config_command(const Arguments& arguments) {
  bool prints = false;
  bool removes = false;
  Parser parser("ssh-config [OPTIONS]",
                "Makes `ssh NAME.cordon` enter a running sandbox, for scp, port forwards and\n"
                "editors. It writes ~/.ssh/cordon.conf, and includes that in ~/.ssh/config.",
                "ssh-config");
  parser.flag("print", "print the settings, and leave ~/.ssh alone", prints);
  parser.flag("remove", "take the settings out again", removes);
  parser.parse(arguments, 0);
  if (prints && removes) fail("give --print or --remove, not both");
  const plan::Place place = plan::find_place(std::nullopt);
  if (prints) {
    print(ops::ssh_config_block(place));
  } else if (removes) {
    print_notice(ops::remove_ssh_config(place) ? "removed the settings from ~/.ssh"
                                               : "~/.ssh has no settings of Cordon's");
  } else {
    print_notice(fmt::format("wrote {}; `ssh NAME.cordon` now enters a running sandbox",
                             ops::install_ssh_config(place)));
    print_notice(
        "warning: an editor trusts its remote, so a sandbox that you open in VS Code or Cursor can "
        "run code on this machine");
  }
  return 0;
}

int ssh_proxy_command(const Arguments& arguments) {
  if (arguments.size() != 2) fail("this command is started by ssh; see `cordon ssh-config`");
  Argv argv = {plan::find_helper("cordon-ssh")};
  append(argv, arguments);
  execve(argv[0].c_str(), c_strings(argv).data(), c_strings({}).data());
  fail_errno("run the helper program {}", argv[0]);
}

}  // namespace cordon::cli
