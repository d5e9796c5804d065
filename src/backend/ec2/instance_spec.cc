#include "backend/ec2/instance_spec.h"

#include "base/address.h"
#include "base/json.h"
#include "base/text.h"
#include "policy/units.h"
#include "remote/tool.h"

namespace cordon::backend::ec2 {
namespace {

using namespace std::chrono_literals;

// Reads a backend option, and allows only characters that cannot make it look like a command-line
// option, a file:// reference or a wildcard.
std::string safe_option(const plan::Plan& plan, const char* key, const char* fallback) {
  const std::string given = remote::option_of(plan, key);
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.@+";
  if (given.starts_with('-') || given.find_first_not_of(kPlain) != std::string::npos)
    fail("{}={}: it may have only letters, digits and -_.@+", key, given);
  return given.empty() ? fallback : given;
}

Json tags_for(const char* type, const Launch& launch) {
  const auto tag = [](const char* key, const std::string& value) {
    return Json{{"Key", key}, {"Value", value}};
  };
  return {{"ResourceType", type},
          {"Tags", Json::array({tag("Name", launch.machine), tag(kOwnerTag, launch.owner),
                                tag(kMachineTag, launch.machine)})}};
}

}  // namespace

InstanceSpec::InstanceSpec(const plan::Plan& plan)
    : image(safe_option(plan, "ami", "")),
      type(safe_option(plan, "instance-type", "t3.medium")),
      region(safe_option(plan, "region", "")),
      profile(safe_option(plan, "aws-profile", "")),
      subnet(safe_option(plan, "subnet", "")),
      source(remote::option_of(plan, "source")),
      login(safe_option(plan, "login", "cordon")) {
  remote::need_option(plan, "ami", "ID, of a Linux image with cloud-init");
  if (source.empty()) source = "0.0.0.0/0";
  const std::optional<AddressRange> range = parse_range(source);
  if (!range || !range->base.is_v4()) fail("source={}: give an IPv4 address or range", source);
  if (source.find('/') == std::string::npos) source += "/32";
  const std::string address = safe_option(plan, "address", "public");
  is_private = address == "private";
  if (!is_private && address != "public") fail("address={}: it can be public or private", address);
  gibibytes = (policy::parse_size(safe_option(plan, "volume", "20G")) + (1 << 30) - 1) >> 30;
  // With --timeout, add a margin for the boot and the file transfers.
  std::chrono::milliseconds time = 8h;
  if (plan.limits.timeout) time = std::chrono::milliseconds(plan.limits.timeout->value) + 30min;
  if (const std::string asked = remote::option_of(plan, "lifetime"); !asked.empty())
    time = policy::parse_duration(asked);
  lifetime = std::chrono::ceil<std::chrono::minutes>(time);
}

std::string InstanceSpec::summary() const {
  return fmt::format(
      "one {} instance of {} in {}{}, with an encrypted disk of {} GiB, {} address, no role, and a "
      "security group that lets in only SSH from {}; it is terminated after the run, and by "
      "itself after {}",
      type, image, region.empty() ? "your default region" : region,
      profile.empty() ? "" : ", as " + profile, gibibytes, is_private ? "no public" : "a public",
      source, policy::format_duration(lifetime));
}

std::string group_request(const Launch& launch, const std::string& network) {
  Json request = {{"GroupName", launch.machine},
                  {"Description", "SSH to one sandbox of Cordon"},
                  {"TagSpecifications", Json::array({tags_for("security-group", launch)})}};
  if (!network.empty()) request.set("VpcId", network);
  return request.dump();
}

std::string ingress_request(const InstanceSpec& spec, const std::string& group) {
  const Json rule = {{"IpProtocol", "tcp"},
                     {"FromPort", 22},
                     {"ToPort", 22},
                     {"IpRanges", Json::array({{{"CidrIp", spec.source}}})}};
  return Json{{"GroupId", group}, {"IpPermissions", Json::array({rule})}}.dump();
}

// The metadata service starts enabled, for cloud-init. It is disabled before any command runs.
std::string instance_request(const InstanceSpec& spec, const Launch& launch) {
  Json interface = {{"DeviceIndex", 0},
                    {"Groups", Json::array({launch.group})},
                    {"AssociatePublicIpAddress", !spec.is_private},
                    {"DeleteOnTermination", true}};
  if (!spec.subnet.empty()) interface.set("SubnetId", spec.subnet);
  const Json disk = {{"DeviceName", launch.root_device},
                     {"Ebs",
                      {{"Encrypted", true},
                       {"DeleteOnTermination", true},
                       {"VolumeType", "gp3"},
                       {"VolumeSize", spec.gibibytes}}}};
  return Json{{"ImageId", spec.image},
              {"InstanceType", spec.type},
              {"ClientToken", launch.machine},
              {"InstanceInitiatedShutdownBehavior", "terminate"},
              {"MetadataOptions",
               {{"HttpTokens", "required"},
                {"HttpPutResponseHopLimit", 1},
                {"InstanceMetadataTags", "disabled"}}},
              {"NetworkInterfaces", Json::array({interface})},
              {"BlockDeviceMappings", Json::array({disk})},
              {"TagSpecifications",
               Json::array({tags_for("instance", launch), tags_for("volume", launch)})}}
      .dump();
}

// JSON is valid YAML. The power-off timer is set first on each boot, and the login user has no
// sudo. `shutdown +N` is not used, as this early in the boot it acts at once. Ubuntu needs the
// sysctl to allow user namespaces.
std::string user_data(const InstanceSpec& spec, const Keys& keys) {
  const Json user = {{"name", spec.login},
                     {"shell", "/bin/sh"},
                     {"ssh_authorized_keys", Json::array({keys.login_public})}};
  const int64_t seconds = std::chrono::seconds(spec.lifetime).count();
  const Json commands = Json::array(
      {fmt::format("systemd-run --no-block --on-active={} systemctl poweroff || true", seconds),
       fmt::format("(sleep {}; poweroff -f) </dev/null >/dev/null 2>&1 &", seconds + 120),
       "sysctl -w kernel.apparmor_restrict_unprivileged_userns=0 || true"});
  return "#cloud-config\n" +
         Json{{"bootcmd", commands},
              {"users", Json::array({user})},
              {"disable_root", true},
              {"ssh_pwauth", false},
              {"ssh_keys",
               {{"ed25519_private", keys.host_private}, {"ed25519_public", keys.host_public}}}}
             .dump(1) +
         "\n";
}

}  // namespace cordon::backend::ec2
