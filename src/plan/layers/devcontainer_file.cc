#include "plan/layers/devcontainer_file.h"

#include <algorithm>

#include "base/codec.h"
#include "base/hash.h"
#include "base/text.h"
#include "plan/host/answer_cache.h"
#include "plan/host/entries.h"
#include "plan/host/settings_syntax.h"
#include "policy/compose.h"

namespace cordon::plan {
namespace {

class DevcontainerReader {
 public:
  DevcontainerReader(const std::string& path, const Place& place) : place_(place), project_{path} {}

  ProjectDevcontainer read() {
    const std::string& workspace = place_.workspace.path;
    const std::string name(base_name(workspace));
    project_.variables = {workspace, workspace, name, sha256_hex(project_.path).substr(0, 52)};
    policy::DevcontainerFile& file = project_.file;
    file = policy::parse_devcontainer(read_text(project_.path));
    if (!file.compose_files.empty()) read_compose_files();
    if (file.build) {
      file.build->context = path_within(workspace, beside_file(file.build->context));
      file.build->dockerfile = path_within(workspace, beside_file(file.build->dockerfile));
      file.build->text = read_text(file.build->dockerfile);
    }
    for (const policy::Feature& feature : file.features) {
      if (!feature.id.starts_with('.')) continue;
      for (const char* part : {"devcontainer-feature.json", "install.sh"})
        project_.feature_texts.push_back(read_text(join(beside_file(feature.id), part)));
    }
    project_.content = encoded(texts_);
    project_.trust = find_trust(trust_record(workspace, project_.path), project_.content, place_);
    return std::move(project_);
  }

 private:
  [[nodiscard]] std::string beside_file(const std::string& written) const {
    const std::string path = project_.variables.expand(written);
    return path.starts_with('/') ? path : join(parent_of(project_.path), path);
  }

  const std::string& read_text(const std::string& path) {
    const std::string real = path_within(place_.workspace.path, path);
    const Fd file = open_without_links(real, O_RDONLY | O_NONBLOCK);
    if (const Stat status = stat_of(file);
        !S_ISREG(status.st_mode) || status.st_size > off_t{kMaxPolicySize})
      fail("{} is not a file of at most 4 MiB", path);
    project_.files.push_back(path);
    return texts_.emplace_back(read_all(file, kMaxPolicySize));
  }

  void read_compose_files() {
    policy::DevcontainerFile& file = project_.file;
    std::vector<Json> documents;
    for (const std::string& written : file.compose_files) {
      const std::string path = beside_file(written);
      const std::string& text = read_text(path);
      const auto parse = [&] { return parse_yaml(text, path).dump(); };
      documents.push_back(
          Json::parse(cached_answer(place_, "compose " + text, {}, parse).value_or("")));
    }
    file.build.reset();
    file.workspace_folder = project_.variables.expand(file.workspace_folder);
    policy::add_compose_service(
        documents, std::string(parent_of(normalize(beside_file(file.compose_files.front())))),
        file);
  }

  const Place& place_;
  ProjectDevcontainer project_;
  std::vector<std::string> texts_;
};

}  // namespace

std::string path_within(const std::string& top, const std::string& written) {
  const ResolvedPath path = resolve_path(written);
  if (!is_within(path.path, top)) fail("{} lies outside {}", path.path, top);
  if (!path.exists()) fail("{}: {}", path.path, describe_errno(path.error));
  return path.path;
}

std::vector<std::string> find_devcontainer_files(const std::string& workspace) {
  const std::string directory = join(workspace, ".devcontainer");
  std::vector<std::string> paths = {join(directory, "devcontainer.json"),
                                    join(workspace, ".devcontainer.json")};
  for (const DirectoryEntry& entry : entries_of(directory)) {
    if (S_ISDIR(entry.type)) paths.push_back(join(directory, entry.name + "/devcontainer.json"));
  }
  std::erase_if(paths, [](const std::string& path) { return !try_stat(kCurrentDirectory, path); });
  return paths;
}

std::string named_devcontainer(const std::string& written, const Place& place) {
  std::string path =
      normalize(absolute_path(written, place.current_directory, place.caller.home.path));
  if (!is_within(path, place.workspace.path))
    fail("--devcontainer-file: {} lies outside the project", path);
  return path;
}

std::string trust_command_for(const std::string& path, const Place& place) {
  if (std::ranges::count(find_devcontainer_files(place.workspace.path), path) > 0)
    return "cordon trust";
  const std::string& here = place.current_directory;
  return "cordon trust --devcontainer-file " +
         shell_word(is_within(path, here) ? std::string(relative_to(path, here)) : path);
}

ProjectDevcontainer read_devcontainer(const std::string& path, const Place& place) {
  try {
    return DevcontainerReader(path, place).read();
  } catch (const Error& error) {
    fail("{}: {}", path, error.what());
  }
}

std::vector<std::string> grants_of(const ProjectDevcontainer& project) {
  const policy::DevcontainerFile& file = project.file;
  std::vector<std::string> grants = {"--sudo"};
  for (const policy::ForwardedPort& each : file.settings.ports)
    grants.push_back(fmt::format("--publish {}:{}", each.host_port, each.port));
  for (const std::string& name : file.local_variables)
    grants.push_back(fmt::format("your variable {}", name));
  std::vector<std::string> pulled = {
      file.build ? "the images that " + file.build->dockerfile + " names" : file.image};
  for (const policy::Feature& feature : file.features) {
    if (!feature.id.starts_with('.')) pulled.push_back(feature.id + " and what it depends on");
  }
  for (const std::string& each : pulled)
    grants.push_back(fmt::format("pulling {}   (on the host, with your logins)", each));
  return grants;
}

}  // namespace cordon::plan
