#include "backend/vagrant/vagrant_backend.h"

#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "remote/provisioner.h"
#include "sys/tree.h"

namespace cordon::backend {
namespace {

using namespace std::chrono_literals;

constexpr const char* kProgramLink = "vagrant";
constexpr const char* kOwnSettings = "Vagrantfile.user";

// A single-quoted Ruby literal, in which nothing is interpolated.
std::string ruby_text(std::string_view text) {
  std::string quoted = "'";
  for (const char letter : text) {
    if (letter == '\\' || letter == '\'') quoted += '\\';
    quoted += letter;
  }
  return quoted + "'";
}

// Ruby that keeps the machine's directory out of every synced folder: Vagrant runs its contents
// on the host, so the VM must not get it. A plain setting is not enough, as a provider's overrides
// are applied last.
constexpr const char* kNeverSyncMachineDirectory =
    R"(require Vagrant.source_root.join('plugins/kernel_v2/config/vm').to_s
VagrantPlugins::Kernel_V2::VMConfig.prepend(Module.new do
  def synced_folders
    own = File.join(File.realpath(__dir__), '')
    super.reject do |_, directory|
      path = File.expand_path(directory[:hostpath].to_s, own)
      path = File.join(File.exist?(path) ? File.realpath(path) : path, '')
      own.start_with?(path) || path.start_with?(own)
    end
  end
end)
)";

// Cordon's settings come after the box's and the user's.
std::string vagrantfile_for(const plan::Plan& plan) {
  const bool has_own = !remote::path_option(plan, "vagrantfile").empty();
  const std::string box =
      has_own ? remote::option_of(plan, "box") : remote::need_option(plan, "box", "NAME");
  return (has_own ? fmt::format("load File.join(__dir__, '{}')\n", kOwnSettings) : "") +
         "Vagrant.configure('2') do |config|\n" +
         (box.empty() ? "" : fmt::format("  config.vm.box = {}\n", ruby_text(box))) +
         "  config.vm.synced_folder '.', '/vagrant', disabled: true\n"
         "  config.vm.allow_fstab_modification = false\n"
         "  config.ssh.forward_agent = false\n"
         "  config.ssh.forward_x11 = false\n"
         "end\n" +
         kNeverSyncMachineDirectory;
}

// Vagrant states the error first and ends with advice, so this keeps the start of its output.
std::string error_text_of(const remote::ToolOutput& result) {
  std::string text(trim(result.stderr_text.empty() ? result.output : result.stderr_text));
  std::ranges::replace(text, '\n', ' ');
  return text.substr(0, 600);
}

std::string vagrant(const std::string& directory, Argv argv, bool is_cleanup) {
  argv.insert(argv.begin(), read_link(kCurrentDirectory, join(directory, kProgramLink)));
  const remote::ToolOutput result = remote::call_tool(
      {.argv = argv,
       .env_changes = {"VAGRANT_CWD=" + directory, "VAGRANT_DOTFILE_PATH", "VAGRANT_VAGRANTFILE",
                       "VAGRANT_CHECKPOINT_DISABLE=1", "VAGRANT_NO_COLOR=1"},
       .timeout = 1h,
       .is_cleanup = is_cleanup});
  if (!result.has_succeeded) fail("`vagrant {}` says: {}", argv.at(1), error_text_of(result));
  return result.output;
}

class VagrantMachines : public remote::Provisioner {
 public:
  void up(const plan::Plan& plan, const std::string& directory,
          const ProgressReporter& reporter) const override {
    if (const std::string own = remote::path_option(plan, "vagrantfile"); !own.empty())
      create_file(kCurrentDirectory, join(directory, kOwnSettings),
                  read_file(kCurrentDirectory, own), 0600);
    create_file(kCurrentDirectory, join(directory, "Vagrantfile"), vagrantfile_for(plan), 0600);
    check(symlink(need_engine("vagrant", plan).c_str(), join(directory, kProgramLink).c_str()),
          "write to {}", directory);
    reporter.announce("starting a machine with Vagrant, which may take minutes");
    Argv argv = {"up"};
    if (const std::string provider = remote::option_of(plan, "provider"); !provider.empty())
      argv.push_back("--provider=" + provider);
    vagrant(directory, argv, false);
  }

  // A new VM's host key is unknown, so the first one that it presents is trusted for the run.
  [[nodiscard]] remote::SshDestination destination(const plan::Plan& plan,
                                                   const std::string& directory) const override {
    const std::string settings = join(directory, "ssh-config");
    create_file(kCurrentDirectory, settings,
                vagrant(directory, {"ssh-config", "--host=cordon"}, false), 0600);
    return {"cordon",
            {"-F", settings, "-o", "StrictHostKeyChecking=accept-new", "-o", "LogLevel=ERROR", "-o",
             "UserKnownHostsFile=" + remote::ssh_path(join(directory, "known-hosts"))},
            remote::option_of(plan, "folder")};
  }

  // Vagrant writes an `id` file under .vagrant as soon as the VM exists. Without one, a failed
  // `destroy` leaks nothing.
  void down(const std::string& directory) const override {
    if (try_stat(kCurrentDirectory, join(directory, ".vagrant")) == std::nullopt) return;
    try {
      vagrant(directory, {"destroy", "--force"}, true);
    } catch (const Error&) {
      bool has_machine = false;
      walk_tree(open_file(kCurrentDirectory, join(directory, ".vagrant"), kOpenDirectory),
                [&](FdRef, const std::string& name, const std::string&, const Stat&) {
                  has_machine |= name == "id";
                  return true;
                });
      if (has_machine) throw;
    }
  }
};

class VagrantBackend : public Backend {
 public:
  [[nodiscard]] plan::BackendSpec spec() const override {
    return remote::remote_spec("vagrant", protocol::RemoteKind::jail,
                               "box provider vagrantfile folder");
  }

  [[nodiscard]] std::optional<std::string> obstacle(const plan::Place& place,
                                                    bool /*by_trying*/) const override {
    const std::optional<std::string> lack = program_obstacle("vagrant", "vagrant", place, false);
    return lack ? lack : program_obstacle("ssh", "openssh-client", place, false);
  }

  void complete(plan::Plan& plan) const override {
    plan.remote->place = "the Vagrant machine";
    plan.remote->manifest = vagrantfile_for(plan);
  }

  [[nodiscard]] confine::StartedGuest start(const plan::Plan& plan,
                                            const confine::JoinCgroups& /*join_cgroups*/,
                                            const ProgressReporter& reporter) const override {
    return remote::start_on_new_machine(plan, machines_, reporter);
  }

  [[nodiscard]] SweepResult sweep(const plan::Place& place) const override {
    return remote::sweep_machines(place, spec().name, machines_);
  }

 private:
  VagrantMachines machines_;
};

}  // namespace

const Backend& vagrant_backend() {
  static const VagrantBackend kBackend;
  return kBackend;
}

}  // namespace cordon::backend
