#include "ops/devcontainer_features.h"

#include <algorithm>
#include <cctype>

#include "base/hash.h"
#include "base/text.h"
#include "image/stack.h"
#include "ops/build/bases.h"
#include "ops/images.h"
#include "plan/layers/devcontainer_file.h"
#include "plan/layers/project_policy.h"
#include "policy/document.h"

namespace cordon::ops {
namespace {

constexpr const char* kFeatureMetadata = "devcontainer-feature.json";
constexpr size_t kMaxFeatures = 50;

struct FoundFeature : policy::Feature {
  std::string image;      // the stored image that has its files
  std::string directory;  // or else where they are in the build's context
  Json metadata;
};

// Without its tag or digest.
std::string feature_name(const std::string& id) {
  return lower_case(id.substr(0, id.find_first_of(":@", id.rfind('/') + 1)));
}

// The specification's rule for an option's variable.
std::string option_variable(std::string name) {
  for (char& letter : name) {
    const auto code = static_cast<unsigned char>(letter);
    letter = code < 0x80 && std::isalnum(code) != 0 ? static_cast<char>(std::toupper(code)) : '_';
  }
  const size_t start = std::min(name.find_first_not_of("0123456789_"), name.size());
  return start == 0 && !name.empty() ? name : "_" + name.substr(start);
}

// In double quotes, for a Dockerfile, which then expands $PATH.
std::string dockerfile_string(const std::string& text) {
  if (text.find_first_of("\r\n") != std::string::npos)
    fail("a Feature's variable has a line break");
  std::string quoted = "\"";
  for (const char letter : text)
    quoted.append(letter == '"' || letter == '\\' ? "\\" : "") += letter;
  return quoted + '"';
}

class FeatureInstaller {
 public:
  FeatureInstaller(const policy::Devcontainer& container, BuildRequest request)
      : container_(container),
        request_(std::move(request)),
        store_(request_.place.state_directory.path) {
    request_.context =
        plan::path_within(request_.place.workspace.path, std::string(parent_of(container.path)));
  }

  void install(const policy::ImageName& base) {
    const Json config = store_.find(base).configuration()["config"];
    Json::List label =
        policy::parse_metadata_label(config["Labels"].text(policy::kMetadataLabel, ""));
    policy::ContainerSettings users{config.text("User", "")};
    for (const Json& entry : label) users.merge(policy::parse_container_settings(entry));
    users.merge(container_.settings);

    std::string text = fmt::format("FROM {}\nUSER root\n", base.text());
    for (const FoundFeature& feature : in_order(find_all())) {
      text += steps_for(feature, users);
      label.push_back(label_entry(feature));
    }
    if (const std::string user = config.text("User", ""); !user.empty())
      text += fmt::format("USER {}\n", dockerfile_string(user));
    request_.dockerfile = "the Features of " + container_.path;
    request_.dockerfile_text = text;
    request_.labels = {{policy::kMetadataLabel, Json(label).dump()}};
    build_image(request_);
  }

 private:
  FoundFeature find(const policy::Feature& wanted) {
    FoundFeature found{wanted};
    std::optional<std::string> text;
    if (wanted.id.starts_with('.')) {
      const std::string& top = request_.context;
      const std::string directory = plan::path_within(top, join(top, wanted.id));
      found.directory = join(".", relative_to(directory, top));
      text = try_read_file(kCurrentDirectory,
                           plan::path_within(top, join(directory, kFeatureMetadata)));
    } else if (wanted.id.find("://") != std::string::npos ||
               std::ranges::count(wanted.id, '/') < 2) {
      fail("the Feature {} is not supported; name one in a registry, or a directory", wanted.id);
    } else {
      const policy::ImageName reference(lower_case(wanted.id));
      const policy::ImageName name("devcontainer/feature:" +
                                   sha256_hex(reference.text()).substr(0, 32));
      if (!store_.try_find(name)) {
        confirm_devcontainer_pull(request_, reference.text());
        pull_artifact(reference, name);
      }
      found.image = name.text();
      text = image::Stack(store_.find(name).layers).read(kFeatureMetadata, plan::kMaxPolicySize);
    }
    const std::optional<Json> metadata =
        policy::parse_document(policy::DocumentSyntax::json, text.value_or(""));
    if (!metadata) fail("the Feature {} has no valid {}", wanted.id, kFeatureMetadata);
    found.metadata = *metadata;
    return found;
  }

  std::vector<FoundFeature> find_all() {
    std::vector<FoundFeature> all;
    std::vector<policy::Feature> wanted = container_.features;
    for (size_t index = 0; index < wanted.size(); ++index) {
      const auto is_same = [&](const FoundFeature& each) {
        return each.id == wanted[index].id && each.options == wanted[index].options;
      };
      if (std::ranges::any_of(all, is_same)) continue;
      if (all.size() == kMaxFeatures) fail("there are more than {} Features", kMaxFeatures);
      const FoundFeature& found = all.emplace_back(find(wanted[index]));
      std::ranges::move(policy::parse_features(found.metadata, "dependsOn"),
                        std::back_inserter(wanted));
    }
    return all;
  }

  // Of those that wait for no other, the next is the first in the file's own order, or else by
  // name.
  [[nodiscard]] std::vector<FoundFeature> in_order(std::vector<FoundFeature> left) const {
    const auto rank = [this](const FoundFeature& feature) {
      const std::string name = feature_name(feature.id);
      const std::vector<std::string>& order = container_.feature_order;
      return std::pair(std::ranges::find(order, name, feature_name) - order.begin(), name);
    };
    const auto is_ready = [&](const FoundFeature& feature) {
      std::vector<std::string> earlier = feature.metadata.texts("installsAfter");
      for (const policy::Feature& each : policy::parse_features(feature.metadata, "dependsOn"))
        earlier.push_back(each.id);
      return std::ranges::none_of(left, [&](const FoundFeature& other) {
        return &other != &feature &&
               std::ranges::count(earlier, feature_name(other.id), feature_name) > 0;
      });
    };
    std::ranges::stable_sort(left, {}, rank);
    std::vector<FoundFeature> ordered;
    while (!left.empty()) {
      const auto next = std::ranges::find_if(left, is_ready);
      if (next == left.end())
        fail("the Feature {} is in a circle of dependencies", left.front().id);
      ordered.push_back(std::move(*next));
      left.erase(next);
    }
    return ordered;
  }

  [[nodiscard]] std::string steps_for(const FoundFeature& feature,
                                      const policy::ContainerSettings& users) const {
    constexpr const char* kDirectory = "/var/tmp/devcontainer-feature";
    std::map<std::string, std::string> options = feature.options;
    for (const auto& [name, option] : feature.metadata["options"].members())
      options.emplace(name, policy::scalar_text(option["default"], name));
    const std::string container_user = users.container_user.empty() ? "root" : users.container_user;
    // The step's heading then names the Feature.
    std::string script = fmt::format(": {}; set -e", shell_word(feature.id));
    for (const auto& [name, user] :
         {std::pair("_CONTAINER_USER", container_user),
          {"_REMOTE_USER", users.remote_user.empty() ? container_user : users.remote_user}}) {
      const std::string account = container_.variables.expand(user);
      script += fmt::format(
          "; export {0}={1}; export {0}_HOME=\"$(grep -E \"^${0}:|^[^:]*:[^:]*:${0}:\" /etc/passwd "
          "| cut -d: -f6)\"",
          name, shell_word(account.substr(0, account.find(':'))));
    }
    for (const auto& [name, value] : options)
      script += fmt::format("; export {}={}", option_variable(name), shell_word(value));
    script +=
        fmt::format("; cd {0}; chmod +x install.sh; ./install.sh; cd /; rm -rf {0}", kDirectory);

    std::string text;
    for (const auto& [name, value] :
         policy::parse_container_settings(feature.metadata).container_env)
      text += fmt::format("ENV {}={}\n", dockerfile_string(name), dockerfile_string(value));
    const bool is_local = feature.image.empty();
    text += fmt::format("COPY {}{}\n", is_local ? "" : "--from=" + feature.image + " ",
                        Json::array({is_local ? feature.directory : "/", kDirectory}).dump());
    return text + fmt::format("RUN {}\n", Json::array({"/bin/sh", "-c", script}).dump());
  }

  // Its variables are in the image already.
  static Json label_entry(const FoundFeature& feature) {
    Json entry = {{"id", feature.id}};
    for (const auto& [key, value] : feature.metadata.members()) {
      if (key.ends_with("Command") || key == "mounts" || key == "privileged" || key == "capAdd" ||
          key == "securityOpt" || key == "entrypoint")
        entry.set(key, value);
    }
    return entry;
  }

  const policy::Devcontainer& container_;
  BuildRequest request_;
  image::ImageStore store_;
};

}  // namespace

void install_features(const policy::Devcontainer& container, const policy::ImageName& base,
                      BuildRequest request) {
  FeatureInstaller(container, std::move(request)).install(base);
}

void confirm_devcontainer_pull(const BuildRequest& request, const std::string& reference) {
  check_may_pull(request.policy, reference);
  if (!request.confirm_pull || !request.confirm_pull({reference})) {
    fail(
        "the dev container needs {}, which the host would pull with your logins; allow that with "
        "`{}`, or once with --yes",
        reference, plan::trust_command_for(request.policy.devcontainer->path, request.place));
  }
  request.notify("pulling " + reference);
}

}  // namespace cordon::ops
