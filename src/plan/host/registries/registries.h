// Collects what the clients of one kind of registry are configured with. A reader for each kind
// takes the known keys from the user's settings, and writes them anew for the sandbox, so nothing
// that it does not understand gets in.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plan/host/mirrors.h"
#include "plan/host/user_settings.h"

namespace cordon::plan {

struct RegistryLogin {
  std::string user;
  std::string password;

  // From "user:password".
  static RegistryLogin parse(std::string_view text);
  [[nodiscard]] std::string text() const { return user + ":" + password; }
  [[nodiscard]] bool empty() const { return user.empty() && password.empty(); }
};

class Registries {
 public:
  // Where a credential was found, and the URLs that it is for.
  struct Scope {
    std::string origin;
    std::vector<policy::Url> urls;
  };

  Registries(const policy::NetworkPolicy& network, const Place& place)
      : user(place), network_(network) {}

  // Adds the URL's host, and returns the URL without its query. Nullopt unless it is http or https.
  std::optional<policy::Url> add(const std::string& written);
  void add_host(const policy::Destination& host);

  // These two record a secret, and return what stands for it inside. That is empty if the sandbox
  // is to have nothing.
  std::string token(const Scope& scope, const std::string& value);
  RegistryLogin login(const Scope& scope, const RegistryLogin& real);

  // As `add`, for a client that takes a login in the URL, and gives the URL for the sandbox. The
  // login is the URL's own, or else `real`, or else the one in ~/.netrc.
  std::string add_with_login(const std::string& written, const std::string& origin,
                             RegistryLogin real = {});

  // `path` is relative to the private home. Empty text makes no file.
  void write(std::string path, std::string text);
  Mirrors finish();

  UserSettings user;

 private:
  RegistryLogin netrc_login(const policy::Host& host);

  const policy::NetworkPolicy& network_;
  Mirrors found_;
};

// In capitals, with an underscore for each other character.
std::string as_variable_name(std::string name);
// The login that is written in a URL.
RegistryLogin login_in(const policy::Url& url);
// A server such as Artifactory keeps the files beside the index: /simple/ and /packages/.
policy::Url beside_index(policy::Url index);

void read_apt_registries(Registries& registries);
void read_cargo_registries(Registries& registries);
void read_conda_registries(Registries& registries);
void read_go_registries(Registries& registries);
void read_maven_registries(Registries& registries);
void read_npm_registries(Registries& registries);
void read_python_registries(Registries& registries);

// Adds the built-in registries of npm and yarn, and returns npm's.
std::optional<policy::Url> add_default_npm_registries(Registries& registries);

}  // namespace cordon::plan
