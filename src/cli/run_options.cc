#include "cli/run_options.h"

#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "cli/build_progress.h"
#include "cli/interactive.h"
#include "cli/output.h"
#include "ops/devcontainer.h"
#include "policy/devcontainer.h"
#include "policy/settings.h"
#include "runtime/image_choice.h"
#include "state/kept_options.h"

namespace cordon::cli {

void RunOptions::add_choice_of_sandbox(Parser& parser) {
  parser.section("Which sandbox");
  parser.option("name", "NAME", "use this sandbox, and not the workspace's default one",
                [this](const std::string& name) { request.name = policy::SandboxName(name); });
  parser.flag("new", "start a separate sandbox", request.separate);
  parser.flag("rm", "start a separate sandbox, and discard it at exit", request.discarded);
  parser.flag("no-image", "use the host's programs instead of the sandbox's current image",
              leaves_image_);
  parser.flag("rebuild", "build the dev container again, and repeat its first commands", rebuilds_);
}

void RunOptions::add_policy(Parser& parser) {
  parser.section("Policy");
  parser.option("policy", "FILE", "read this TOML file, and not the workspace's cordon.toml",
                [this](const std::string& file) { sources_.file = file; });
  parser.option("profile", "NAME", "what an agent needs, such as claude or codex",
                [this](const std::string& name) { sources_.profile = name; });
  for (const policy::Setting& setting : policy::policy_settings()) {
    if (std::string title = setting.section; !title.empty()) {
      title[0] = static_cast<char>(title[0] - 'a' + 'A');
      parser.section(title);
    }
    parser.option(setting.option, setting.value_name, setting.help,
                  [&, this](const std::string& value) {
                    const policy::Assignment& given = sources_.flags.emplace_back(
                        policy::Assignment{&setting, setting.is_switch() ? "true" : value});
                    setting.apply(request.policy, given.value);
                  });
  }
  parser.section("General");
}

void RunOptions::add_all(Parser& parser) {
  add_choice_of_sandbox(parser);
  add_policy(parser);
  add_terminal_options(parser, request.terminal);
  add_confirmation_and_progress(parser, request);
}

runtime::RunRequest& RunOptions::preview() {
  plan::LayeredPolicy layered = request.separate || request.discarded
                                    ? plan::load_policy(sources_)
                                    : state::load_policy_of(request.name, sources_, print_notice);
  if (!request.discarded) request.options = state::encode_options(sources_, layered);
  request.policy = std::move(layered.policy);
  request.place = std::move(layered.place);
  if (!leaves_image_) {
    runtime::continue_on_kept_image(request);
  } else if (request.policy.image) {
    fail("--no-image cannot be used while an option or a policy names the image {}",
         request.policy.image->text());
  }
  return request;
}

runtime::RunRequest& RunOptions::load() {
  std::shared_ptr<const policy::Devcontainer>& container = preview().policy.devcontainer;
  if (rebuilds_ && !container) fail("--rebuild needs --devcontainer");
  if (!container) return request;
  if (rebuilds_) {
    policy::Devcontainer fresh = *container;
    fresh.starts_afresh = true;
    container = std::make_shared<const policy::Devcontainer>(std::move(fresh));
  }
  ops::BuildRequest build{.name = request.policy.image.value(),
                          .policy = request.policy,
                          .place = request.place.value()};
  show_build_progress(build, request.is_confirmed);
  ops::prepare_devcontainer(std::move(build));
  return request;
}

void add_confirmation_and_progress(Parser& parser, runtime::RunRequest& request) {
  const auto show = [](const std::string& expense) { print_error("this creates " + expense); };
  request.confirm = [show](const std::string& expense) {
    show(expense);
    return can_ask() && ask("it costs money; go on? [y/n]", "yn") == 'y';
  };
  parser.option("yes", nullptr,
                "create a machine that costs money, or pull an image, without asking",
                [&request, show](const std::string&) {
                  request.is_confirmed = true;
                  request.confirm = [show](const std::string& expense) {
                    show(expense);
                    return true;
                  };
                });
  request.progress = [bar = std::shared_ptr<ProgressBar>()](const char* label, uint64_t done,
                                                            uint64_t total) mutable {
    if (!bar) bar = std::make_shared<ProgressBar>(label + std::string(" KiB"));
    bar->update(done >> 10, total >> 10);
    if (done == total) bar.reset();
  };
}

void add_terminal_options(Parser& parser, supervisor::TerminalChoice& choice) {
  parser.option("tty", nullptr, "give the command a terminal, even if there is none here",
                [&](const std::string&) { choice = supervisor::TerminalChoice::always; });
  parser.option("no-tty", nullptr, "give it pipes, even on a terminal",
                [&](const std::string&) { choice = supervisor::TerminalChoice::never; });
}

void pass_on_interrupt(const protocol::Interrupt& interrupt) {
  if (interrupt.signal == 0) return;
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  kill(interrupt.group_missed_signal ? 0 : getpid(), interrupt.signal);
}

}  // namespace cordon::cli
