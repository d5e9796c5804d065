#include "backend/ec2/ec2_backend.h"

#include <unistd.h>

#include "backend/ec2/account.h"
#include "backend/ec2/instance_spec.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "remote/provisioner.h"

namespace cordon::backend::ec2 {
namespace {

using namespace std::chrono_literals;

// Files in a machine's directory.
constexpr const char* kAccountFile = "account";
constexpr const char* kAddressFile = "address";
constexpr const char* kLoginKey = "key";
constexpr const char* kKnownHosts = "known-hosts";

// In the state directory: the owner tag, and a record of each account that `gc` searches for it.
constexpr const char* kAccounts = "aws";
constexpr const char* kOwnerLink = "owner";

Account account_for(const plan::Plan& plan, const InstanceSpec& spec) {
  Account account{need_engine("aws", plan)};
  // A variable that is unset now is recorded without a value, so that `gc` unsets it too.
  for (const std::string name :
       {"AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_REGION", "AWS_DEFAULT_REGION", "AWS_CONFIG_FILE",
        "AWS_SHARED_CREDENTIALS_FILE", "AWS_ENDPOINT_URL"}) {
    const std::string value = environment_value(name.c_str());
    account.variables.push_back(value.empty() ? name : fmt::format("{}={}", name, value));
  }
  if (!spec.region.empty()) account.options.push_back("--region=" + spec.region);
  if (!spec.profile.empty()) account.options.push_back("--profile=" + spec.profile);
  // Before version 2.13, the aws CLI ignores this variable.
  if (const std::string endpoint = environment_value("AWS_ENDPOINT_URL"); !endpoint.empty())
    account.options.push_back("--endpoint-url=" + endpoint);
  return account;
}

// Records the account for `gc`. Returns this state directory's owner tag.
std::string record_account(const std::string& state_directory, const Account& account) {
  const std::string path = join(state_directory, kAccounts);
  make_directories(path, S_IRWXU);
  const Fd directory = open_file(kCurrentDirectory, path, kOpenDirectory);
  if (symlinkat(random_hex(12).c_str(), directory.get(), kOwnerLink) < 0 && errno != EEXIST)
    fail_errno("write to {}", path);
  const std::string record = encode_account(account);
  replace_file(directory, sha256_hex(record).substr(0, 16), record);
  return read_link(directory, kOwnerLink);
}

std::string one_of(const Argv& found, std::string_view what) {
  if (found.size() != 1 || found.front() == "None") fail("EC2 has no {}", what);
  return found.front();
}

class Launcher {
 public:
  Launcher(const plan::Plan& plan, const std::string& directory)
      : plan_(plan), directory_(directory), spec_(plan), account_(account_for(plan, spec_)) {
    launch_.machine = base_name(directory);
  }

  // Returns the instance's id.
  std::string create() {
    check_type();
    launch_.root_device = one_of(account_.query({"describe-images", "--image-ids=" + spec_.image,
                                                 "--query=Images[].RootDeviceName"}),
                                 "image " + spec_.image);
    make_keys();
    account_.pin();
    launch_.owner = record_account(plan_.state_directory, account_);
    create_file(kCurrentDirectory, join(directory_, kAccountFile), encode_account(account_), 0600);
    make_group();
    return run_instance();
  }

  void await_address(const std::string& instance) const {
    account_.execute({"wait", "instance-running", "--instance-ids=" + instance});
    const char* field = spec_.is_private ? "PrivateIpAddress" : "PublicIpAddress";
    const std::string address =
        one_of(account_.query({"describe-instances", "--instance-ids=" + instance,
                               fmt::format("--query=Reservations[].Instances[].{}", field)}),
               "address for the instance " + instance);
    create_file(kCurrentDirectory, join(directory_, kAddressFile), address, 0600);
  }

  // The metadata service is needed only to give cloud-init the SSH host key. Disabling it keeps
  // that key from the workload.
  void close_metadata(const std::string& instance) const {
    account_.execute({"modify-instance-metadata-options", "--instance-id=" + instance,
                      "--http-endpoint=disabled", "--http-tokens=required",
                      "--http-put-response-hop-limit=1"});
    for (const Clock::time_point deadline = Clock::now() + 2min; Clock::now() < deadline;) {
      const Argv state = account_.query(
          {"describe-instances", "--instance-ids=" + instance,
           "--query=Reservations[].Instances[].MetadataOptions.[HttpEndpoint,State]"});
      if (state == Argv{"disabled", "applied"}) return;
      wait_or_interrupt(-1, 0, Clock::now() + 1s);
    }
    fail("EC2 has not switched the metadata service off");
  }

 private:
  void check_type() const {
    const Argv kind = account_.query({"describe-instance-types", "--instance-types=" + spec_.type,
                                      "--query=InstanceTypes[].[Hypervisor,BareMetal]"});
    if (kind.size() != 2 || (kind[0] != "nitro" && kind[1] != "True"))
      fail("instance-type={} is not built on Nitro; take one such as t3.medium", spec_.type);
  }

  std::string make_key(const std::string& name) const {
    const std::string path = join(directory_, name);
    const remote::ToolOutput result =
        remote::call_tool({{need_engine("ssh-keygen", plan_), "-q", "-t", "ed25519", "-N", "", "-C",
                            "", "-f", path}});
    if (!result.has_succeeded) fail("ssh-keygen says: {}", error_line(result.stderr_text));
    return std::string(trim(read_file(kCurrentDirectory, path + ".pub")));
  }

  void make_keys() {
    Keys& keys = launch_.keys;
    keys.login_public = make_key(kLoginKey);
    keys.host_public = make_key("host-key");
    keys.host_private = read_file(kCurrentDirectory, join(directory_, "host-key"));
    create_file(kCurrentDirectory, join(directory_, kKnownHosts),
                fmt::format("{} {}\n", launch_.machine, keys.host_public), 0600);
  }

  // All of the sandbox's traffic goes through the gateway on the local host, so the security group
  // allows no egress.
  void make_group() {
    const std::string network =
        spec_.subnet.empty()
            ? ""
            : one_of(account_.query({"describe-subnets", "--subnet-ids=" + spec_.subnet,
                                     "--query=Subnets[].VpcId"}),
                     "subnet " + spec_.subnet);
    const std::string& group = launch_.group =
        one_of(account_.query({"create-security-group", "--cli-input-json",
                               group_request(launch_, network), "--query=GroupId"}),
               "id for the security group");
    account_.execute({"wait", "security-group-exists", "--group-ids=" + group});
    account_.execute(
        {"authorize-security-group-ingress", "--cli-input-json", ingress_request(spec_, group)});
    const bool has_v6 =
        !account_
             .query({"describe-security-groups", "--group-ids=" + group,
                     "--query=SecurityGroups[].IpPermissionsEgress[].Ipv6Ranges[].CidrIpv6"})
             .empty();
    account_.execute(
        {"revoke-security-group-egress", "--group-id=" + group,
         fmt::format(
             R"(--ip-permissions=[{{"IpProtocol":"-1","IpRanges":[{{"CidrIp":"0.0.0.0/0"}}]{}}}])",
             has_v6 ? R"(,"Ipv6Ranges":[{"CidrIpv6":"::/0"}])" : "")});
  }

  // The response may be lost after EC2 has acted. The tag then finds the instance; failing that,
  // the client token keeps the retry from launching a second one. The user data is passed as a
  // file, so that the host key is in no command line.
  std::string run_instance() const {
    const std::string data = join(directory_, "user-data");
    create_file(kCurrentDirectory, data, user_data(spec_, launch_.keys), 0600);
    for (int attempt = 0;; ++attempt) {
      try {
        return one_of(
            account_.query({"run-instances", "--cli-input-json", instance_request(spec_, launch_),
                            "--user-data=file://" + data, "--count=1",
                            "--query=Instances[].InstanceId"}),
            "id for the instance");
      } catch (const StartInterrupted&) {
        throw;
      } catch (const Error&) {
        if (const Argv made = account_.instances_of(launch_.machine, false); !made.empty())
          return made.front();
        if (attempt == 1) throw;
      }
    }
  }

  const plan::Plan& plan_;
  const std::string& directory_;
  InstanceSpec spec_;
  Account account_;
  Launch launch_;
};

class Instances : public remote::Provisioner {
 public:
  void up(const plan::Plan& plan, const std::string& directory,
          const ProgressReporter& reporter) const override {
    Launcher launcher(plan, directory);
    const std::string instance = launcher.create();
    reporter.announce(fmt::format("waiting for the instance {}", instance));
    launcher.await_address(instance);
    remote::await_login(plan, destination(plan, directory), remote::start_timeout(plan));
    launcher.close_metadata(instance);
  }

  [[nodiscard]] remote::SshDestination destination(const plan::Plan& plan,
                                                   const std::string& directory) const override {
    remote::SshDestination destination{
        InstanceSpec(plan).login + "@" +
            read_file(kCurrentDirectory, join(directory, kAddressFile)),
        {},
        remote::option_of(plan, "folder")};
    for (const std::string& option :
         {"IdentityFile=" + remote::ssh_path(join(directory, kLoginKey)),
          "UserKnownHostsFile=" + remote::ssh_path(join(directory, kKnownHosts)),
          fmt::format("HostKeyAlias={}", base_name(directory))})
      append(destination.options, {"-o", option});
    for (const char* option : {"IdentitiesOnly=yes", "GlobalKnownHostsFile=none",
                               "KnownHostsCommand=none", "VerifyHostKeyDNS=no"})
      append(destination.options, {"-o", option});
    return destination;
  }

  void down(const std::string& directory) const override {
    const std::optional<std::string> record =
        try_read_file(kCurrentDirectory, join(directory, kAccountFile));
    if (!record) return;
    const Account account = decode_account(*record);
    account.check_is_same();
    account.remove(std::string(base_name(directory)));
  }
};

// A machine's directory is made before anything in EC2, so a machine without one belongs to no run.
void sweep_strays(const plan::Place& place, std::string_view backend, SweepResult& tidied) {
  const Fd all =
      try_open(kCurrentDirectory, join(place.state_directory.path, kAccounts), kOpenDirectory);
  const std::string directories = remote::machines_directory(place.state_directory.path, backend);
  for (const DirectoryEntry& entry : all ? list_directory(all) : std::vector<DirectoryEntry>()) {
    if (entry.type != S_IFREG) continue;
    try {
      const Account account = decode_account(read_file(all, entry.name));
      account.check_is_same();
      for (const std::string& machine : account.machines_of(read_link(all, kOwnerLink))) {
        if (try_stat(kCurrentDirectory, join(directories, machine))) continue;
        account.remove(machine);
        ++tidied.machines;
      }
    } catch (const Error& error) {
      tidied.failures.push_back(
          fmt::format("cannot look for stray instances: {}; to stop looking there, delete {}/{}/{}",
                      error.what(), place.state_directory.path, kAccounts, entry.name));
    }
  }
}

class Ec2Backend : public Backend {
 public:
  [[nodiscard]] plan::BackendSpec spec() const override {
    return remote::remote_spec("ec2", protocol::RemoteKind::jail, kOptions);
  }

  [[nodiscard]] std::optional<std::string> obstacle(const plan::Place& place,
                                                    bool /*by_trying*/) const override {
    const std::optional<std::string> lack = program_obstacle("aws", "awscli", place, false);
    return lack ? lack : program_obstacle("ssh", "openssh-client", place, false);
  }

  void complete(plan::Plan& plan) const override {
    remote::start_timeout(plan);
    plan.remote->place = "the EC2 instance";
    plan.remote->expense = InstanceSpec(plan).summary();
  }

  [[nodiscard]] confine::StartedGuest start(const plan::Plan& plan,
                                            const confine::JoinCgroups& /*join_cgroups*/,
                                            const ProgressReporter& reporter) const override {
    return remote::start_on_new_machine(plan, instances_, reporter);
  }

  [[nodiscard]] SweepResult sweep(const plan::Place& place) const override {
    SweepResult tidied = remote::sweep_machines(place, spec().name, instances_);
    sweep_strays(place, spec().name, tidied);
    return tidied;
  }

 private:
  Instances instances_;
};

}  // namespace
}  // namespace cordon::backend::ec2

const cordon::backend::Backend& cordon::backend::ec2_backend() {
  static const ec2::Ec2Backend kBackend;
  return kBackend;
}
