// What a devcontainer.json says, as values. The file is hostile, and nothing here acts on it.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace cordon::policy {

// An image's label, with settings like the file's.
inline constexpr const char* kMetadataLabel = "devcontainer.metadata";

// In the order in which they run.
enum class LifecycleStage { on_create, update_content, post_create, post_start, post_attach };
// The key in the file, such as "postCreateCommand".
std::string_view name_of(LifecycleStage stage);

struct LifecycleCommand {
  std::string name;  // its key, if it is one of an object's
  std::vector<std::string> argv;
  std::string text;  // as written
};

// Its commands run in parallel.
struct LifecycleStep {
  LifecycleStage stage = LifecycleStage::on_create;
  std::vector<LifecycleCommand> commands;
};

struct ForwardedPort {
  uint16_t host_port = 0;
  uint16_t port = 0;
};

// What the file, an image's label and a Feature can all say. No variable is expanded yet.
struct ContainerSettings {
  std::string container_user;
  std::string remote_user;
  TextPairs container_env;
  std::vector<std::pair<std::string, std::optional<std::string>>> remote_env;  // none: unset it
  std::vector<LifecycleStep> steps;
  std::optional<LifecycleStage> wait_for;
  std::vector<ForwardedPort> ports;
  std::vector<std::string> volumes;  // their targets
  std::vector<std::string> binds;    // their sources
  std::vector<std::string> ignored;  // the keys that would act on the host, or widen access

  // Lists grow, and a single value of `later` replaces this one's.
  void merge(const ContainerSettings& later);
  // No entry point is run, so the container's user counts only if there is no remote one.
  [[nodiscard]] const std::string& user() const {
    return remote_user.empty() ? container_user : remote_user;
  }
  [[nodiscard]] std::vector<std::string> variable_names() const;
};

struct ContainerBuild {
  std::string dockerfile;
  std::string context;
  std::map<std::string, std::string> arguments;
  std::string target;
  std::string text;  // the Dockerfile's, once it is read
};

struct Feature {
  std::string id;
  std::map<std::string, std::string> options;
};

struct DevcontainerFile {
  std::string image;
  std::optional<ContainerBuild> build;  // its paths are relative to the file's directory
  std::vector<std::string> compose_files;
  std::string service;
  std::vector<Feature> features;
  std::vector<std::string> feature_order;
  std::string workspace_folder;
  std::string mount_source;  // of workspaceMount
  std::string mount_target;
  ContainerSettings settings;
  std::set<std::string> local_variables;  // each NAME of a ${localEnv:NAME} in what Cordon uses
};

// These throw an Error that names the key.
DevcontainerFile parse_devcontainer(std::string_view text);
ContainerSettings parse_container_settings(const Json& object);
std::vector<Feature> parse_features(const Json& object, std::string_view key);
// The entries of kMetadataLabel, which may be empty.
Json::List parse_metadata_label(std::string_view label);
// A string, a number or a boolean as text.
std::string scalar_text(const Json& value, std::string_view key);

struct ContainerVariables {
  std::string local_folder;
  std::string container_folder;  // where the sandbox really has the workspaceFolder
  std::string container_folder_name;
  std::string id;
  std::map<std::string, std::string> local;  // only the caller's variables that are granted

  // Leaves any other ${...} for a shell. `environment` holds the container's NAME=VALUE.
  [[nodiscard]] std::string expand(std::string_view text,
                                   const std::vector<std::string>& environment = {}) const;
};

// A project's dev container, as a policy has it.
struct Devcontainer {
  std::string path;
  bool is_trusted = false;
  // False if the policy names another image, which then takes the place of the next three.
  bool makes_image = true;
  std::string image;
  std::optional<ContainerBuild> build;  // with real paths, which lie in the project
  std::vector<Feature> features;
  std::vector<std::string> feature_order;
  ContainerSettings settings;
  ContainerVariables variables;
  // Where the file expects the project, or a directory of it, and which directory that is.
  std::string link;
  std::string link_target;
  bool starts_afresh = false;  // the commands that run once are run again
};

}  // namespace cordon::policy
