// The instance that a plan asks for, and the requests that describe it to EC2 and cloud-init.
#pragma once

#include <chrono>
#include <string>

#include "plan/plan.h"

namespace cordon::backend::ec2 {

inline constexpr const char* kOptions =
    "ami instance-type region aws-profile subnet source address volume lifetime login folder "
    "ssh-config start-timeout";

// Every resource that Cordon creates has both tags, which name its state directory and its machine.
inline constexpr const char* kOwnerTag = "cordon:owner";
inline constexpr const char* kMachineTag = "cordon:machine";

struct InstanceSpec {
  std::string image;
  std::string type;
  std::string region;   // if empty, the user's default
  std::string profile;  // if empty, the user's default
  std::string subnet;   // if empty, a subnet of the default VPC
  std::string source;   // the CIDR range that may reach the SSH port
  bool is_private = false;
  uint64_t gibibytes = 0;
  std::chrono::minutes lifetime{};
  std::string login;

  // Throws on a bad option.
  explicit InstanceSpec(const plan::Plan& plan);

  [[nodiscard]] std::string summary() const;
};

struct Keys {
  std::string login_public;
  std::string host_private;
  std::string host_public;
};

struct Launch {
  std::string owner;
  std::string machine;
  std::string group;
  std::string root_device;
  Keys keys;
};

// These are for --cli-input-json.
std::string group_request(const Launch& launch, const std::string& network);
std::string ingress_request(const InstanceSpec& spec, const std::string& group);
std::string instance_request(const InstanceSpec& spec, const Launch& launch);

std::string user_data(const InstanceSpec& spec, const Keys& keys);

}  // namespace cordon::backend::ec2
