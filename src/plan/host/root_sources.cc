#include "plan/host/root_sources.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "plan/host/entries.h"
#include "sys/process.h"

namespace cordon::plan {
namespace {

// These are only read on the host.
constexpr std::array kOtherTrustVariables = {"NODE_EXTRA_CA_CERTS", "NPM_CONFIG_CAFILE",
                                             "npm_config_cafile", "GIT_SSL_CAPATH"};

class RootFinder {
 public:
  RootFinder(const Place& place, const ResolvedPath& system_roots)
      : place_(place), system_roots_(system_roots) {}

  RootSources find() {
    for (const char* name : kTrustVariables) add_named(name, environment_value(name));
    for (const char* name : kOtherTrustVariables) add_named(name, environment_value(name));
    const std::string directories = environment_value("SSL_CERT_DIR");
    for (const std::string_view each : split(directories, ':'))
      add_named("SSL_CERT_DIR", std::string(each));
    found_.has_own = !found_.files.empty();
    if (system_roots_.exists() && (!replaces_system_ || names_system_))
      found_.files.push_back({system_roots_.path, system_roots_.status});
    return std::move(found_);
  }

 private:
  void add_named(const std::string& variable, const std::string& value) {
    if (value.empty() || std::ranges::count(seen_, value) > 0) return;
    seen_.push_back(value);
    const ResolvedPath path =
        resolve_path(absolute_path(value, place_.current_directory, place_.caller.home.path));
    const bool is_main = variable == "SSL_CERT_FILE";
    if (!path.exists()) {
      if (is_main) fail("cannot read SSL_CERT_FILE, {}: {}", value, describe_errno(path.error));
      if (variable != "CONDA_SSL_VERIFY")  // it may be a boolean
        found_.notices.push_back(fmt::format("{} is ignored, as {} cannot be read: {}", variable,
                                             value, describe_errno(path.error)));
    } else if (is_main || !path.is_directory()) {
      const bool is_own = add_file(variable, path);
      replaces_system_ |= is_main && is_own;
    } else if (system_roots_.exists() && path.path == resolve_path("/etc/ssl/certs").path &&
               !is_supplied(path)) {
      names_system_ = true;
    } else {
      for (const DirectoryEntry& entry : entries_of(path.path)) {
        ResolvedPath file = resolve_path(join(path.path, entry.name));
        file.links.insert(file.links.end(), path.links.begin(), path.links.end());
        if (file.exists() && S_ISREG(file.status.st_mode)) add_file(variable, file, true);
      }
    }
  }

  [[nodiscard]] bool is_supplied(const ResolvedPath& path) const {
    // With etckeeper, /etc is a git work tree, but no cloned one.
    const auto is_suspect = [&](const std::string& step) {
      return is_within(step, "/etc") ? !planted_in({step}, place_).empty()
                                     : is_untrusted(step, place_);
    };
    return is_suspect(path.path) || std::ranges::any_of(path.links, is_suspect, &Link::path);
  }

  // Returns whether the file is the user's own.
  bool add_file(const std::string& variable, const ResolvedPath& file, bool is_listed = false) {
    const bool is_own = !is_supplied(file);
    if (!is_own) {
      const std::string notice = fmt::format(
          "{} counts only inside and not for the gateway, as a sandbox or a repository may have "
          "written {}",
          variable, is_listed ? "its files" : file.path);
      if (std::ranges::count(found_.notices, notice) == 0) found_.notices.push_back(notice);
    }
    found_.files.push_back({file.path, file.status, variable, is_own});
    return is_own;
  }

  const Place& place_;
  const ResolvedPath& system_roots_;
  RootSources found_;
  std::vector<std::string> seen_;
  bool replaces_system_ = false;
  bool names_system_ = false;
};

}  // namespace

RootSources find_root_sources(const Place& place, const ResolvedPath& system_roots) {
  return RootFinder(place, system_roots).find();
}

}  // namespace cordon::plan
