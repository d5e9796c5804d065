// What a file's name says about its content. This runs for every file of a project.
#include "base/path.h"
#include "masking/masking.h"
#include "masking/syntax.h"

namespace cordon::masking {
namespace {

struct NamedSyntax {
  std::string_view directory;  // empty for any
  std::string_view name;
  Syntax syntax;
};

constexpr NamedSyntax kNamedSyntaxes[] = {
    {"", ".flaskenv", Syntax::env},
    {"", ".secrets", Syntax::env},
    {"", ".Renviron", Syntax::env},
    {"", ".lfsconfig", Syntax::git_config},
    {"", ".gitconfig", Syntax::git_config},
    {"", ".git-credentials", Syntax::git_credentials},
    {"", ".pnpmrc", Syntax::npmrc},
    {"", ".yarnrc", Syntax::yarnrc},
    {"", ".yarnrc.yml", Syntax::yaml},
    {"", ".condarc", Syntax::yaml},
    {"", ".gemrc", Syntax::yaml},
    {"", ".pypirc", Syntax::ini},
    {"", "pip.conf", Syntax::ini},
    {"", "pip.ini", Syntax::ini},
    {"", ".my.cnf", Syntax::ini},
    {"", ".s3cfg", Syntax::ini},
    {"", ".sentryclirc", Syntax::ini},
    {"", ".netrc", Syntax::netrc},
    {"", "_netrc", Syntax::netrc},
    {"", ".pgpass", Syntax::pgpass},
    {"", "bunfig.toml", Syntax::toml},
    {"", ".bunfig.toml", Syntax::toml},
    {"", ".terraformrc", Syntax::toml},
    {"", "auth.json", Syntax::composer_auth},
    {"", ".dockercfg", Syntax::json},
    {"", "credentials.tfrc.json", Syntax::json},
    {"", "nuget.config", Syntax::xml},
    {"", "NuGet.config", Syntax::xml},
    {"", "NuGet.Config", Syntax::xml},
    {".aws", "credentials", Syntax::ini},
    {".aws", "config", Syntax::ini},
    {".bundle", "config", Syntax::bundler},
    {".cargo", "credentials", Syntax::toml},
    {".cargo", "credentials.toml", Syntax::toml},
    {".docker", "config.json", Syntax::json},
    {".git", "credentials", Syntax::git_credentials},
    {".gem", "credentials", Syntax::gem_credentials},
    {".m2", "settings.xml", Syntax::xml},
    {".mvn", "settings.xml", Syntax::xml},
};

bool has_component(std::string_view path, std::string_view name) {
  for (; !path.empty(); path = parent_of(path)) {
    if (base_name(path) == name) return true;
    if (path == "/") break;
  }
  return false;
}

bool is_git_directory(std::string_view directory) {
  while (!directory.empty()) {
    const std::string_view component = take_until(directory, "/");
    take(directory, 1);
    if (component != ".git") continue;
    if (directory.empty()) return true;
    // A submodule's name can hold slashes, so only what git keeps inside one is ruled out.
    return starts_with_any(directory, {"modules/", "worktrees/"}) &&
           !has_any(directory, {"/refs/heads", "/refs/tags", "/refs/remotes", "/logs/refs"}) &&
           (!directory.ends_with("/refs") || std::ranges::count(directory, '/') == 1);
  }
  return false;
}

// Whether `name` is `stem`, or a variant such as "stem.local".
bool is_variant_of(std::string_view name, std::string_view stem) {
  return name.starts_with(stem) &&
         (name.size() == stem.size() || is_in(name[stem.size()], ".-_ 0123456789"));
}

// Such as "env.local" and "app.env.production", but not "env.py".
bool is_env_of_a_stage(std::string_view name) {
  const size_t dot = name.rfind('.');
  const std::string_view stem = name.substr(0, dot);
  return dot != kNowhere && (stem == "env" || stem.ends_with(".env")) &&
         is_any(name.substr(dot + 1), {"local", "dev", "development", "test", "stage", "staging",
                                       "prod", "production", "secret", "secrets", "txt"});
}

bool is_key_store(std::string_view path, std::string_view name) {
  // Android's debug key is public, and builds need it.
  if (name == "debug.keystore") return false;
  const std::string_view directory = base_name(parent_of(path));
  return ends_with_any(name, {".p12", ".pfx", ".pkcs12", ".jks", ".jceks", ".bks", ".keystore",
                              ".kdbx", ".ppk", ".keytab", ".kubeconfig"}) ||
         is_any(name, {"master.key", ".vault-token", ".vault_pass", ".vault-pass", ".htpasswd",
                       ".vault_pass.txt", ".vault_password", ".mylogin.cnf", "kubeconfig",
                       "secring.gpg"}) ||
         (name.ends_with(".key") && is_any(directory, {"credentials", "private-keys-v1.d"})) ||
         (name == "config" && directory == ".kube");
}

// Vim counts its swap files down from "swp".
bool is_vim_swap_extension(std::string_view extension) {
  return extension == "swpx" ||
         (extension.size() == 3 && extension.starts_with("sw") && is_lower(extension[2]));
}

std::string_view strip_copy_marks(std::string_view name) {
  if (name.size() > 2 && name.starts_with('#') && name.ends_with('#')) {
    return name.substr(1, name.size() - 2);
  }
  for (const std::string_view suffix : {"___jb_tmp___", "___jb_old___", "___jb_bak___"}) {
    if (name.ends_with(suffix)) return name.substr(0, name.size() - suffix.size());
  }
  if (const size_t dot = name.rfind('.'); dot != kNowhere && dot > 0) {
    const std::string_view stem = name.substr(0, dot);
    const std::string_view extension = name.substr(dot + 1);
    if (stem.starts_with('.') &&
        (is_vim_swap_extension(extension) || is_any(extension, {"kate-swp", "un~"}))) {
      // Vim adds no second dot, so ".env.swp" belongs to ".env" as well as to "env".
      const bool keeps_dot =
          syntax_of(stem) != Syntax::unknown && syntax_of(stem.substr(1)) == Syntax::unknown;
      return stem.substr(keeps_dot ? 0 : 1);
    }
    if (is_any(extension, {"bak", "backup", "old", "orig", "rej", "save", "crswap"}) ||
        (extension.starts_with('~') && extension.ends_with('~'))) {
      return stem;
    }
    if (stem.ends_with(".save") && std::ranges::all_of(extension, is_digit)) {
      return stem.substr(0, stem.rfind('.'));
    }
  }
  if (name.ends_with('~')) return name.substr(0, name.size() - 1);
  const size_t temporary = name.rfind(".tmp");
  if (temporary == kNowhere || name.substr(temporary).starts_with(".tmpl")) return {};
  return name.substr(0, temporary);
}

}  // namespace

Syntax syntax_of(std::string_view path) {
  const std::string_view name = base_name(path);
  for (const NamedSyntax& known : kNamedSyntaxes) {
    if (name == known.name &&
        (known.directory.empty() || known.directory == base_name(parent_of(path)))) {
      return known.syntax;
    }
  }
  if (is_any(name, {"config", "config.worktree", "FETCH_HEAD"})) {
    if (!is_git_directory(parent_of(path))) return Syntax::unknown;
    return name == "FETCH_HEAD" ? Syntax::fetch_head : Syntax::git_config;
  }
  if (is_variant_of(name, ".npmrc")) return Syntax::npmrc;
  if (is_variant_of(name, ".envrc")) return Syntax::direnv;
  if (name.ends_with(".tfvars.json")) return Syntax::json_variables;
  if (ends_with_any(name, {".tfvars", ".pkrvars.hcl"})) return Syntax::hcl_variables;
  if (is_variant_of(name, ".env") || is_variant_of(name, ".dev.vars") || name.ends_with(".env") ||
      is_env_of_a_stage(name) ||
      (name.starts_with('.') && has_component(parent_of(path), ".envs"))) {
    return name.ends_with(".json") ? Syntax::json_variables : Syntax::env;
  }
  return Syntax::unknown;
}

SecretFile classify_secret_file(std::string_view path) {
  const Syntax syntax = syntax_of(path);
  if (syntax == Syntax::unknown && !is_key_store(path, base_name(path))) {
    return SecretFile::none;
  }
  const std::string_view directory = parent_of(path);
  if (has_component(directory, "node_modules") || has_component(directory, "site-packages")) {
    return SecretFile::none;
  }
  // A branch can have any file's name, such as "fix.env".
  if (has_component(directory, ".git") && !is_git_directory(directory)) {
    return SecretFile::none;
  }
  switch (syntax) {
    case Syntax::unknown: return SecretFile::key;
    case Syntax::env:
    case Syntax::direnv:
    case Syntax::hcl_variables:
    case Syntax::json_variables: return SecretFile::variables;
    default: return SecretFile::settings;
  }
}

std::optional<std::string> original_of_editor_copy(std::string_view name) {
  const std::string_view original = strip_copy_marks(name);
  if (is_any(original, {"", ".", ".."})) return std::nullopt;
  return std::string(original);
}

bool is_named_like_a_key(std::string_view name) {
  if (name.ends_with(".pub")) return false;
  return starts_with_any(name, {"id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"}) ||
         ends_with_any(name, {".pem", ".key", ".p8", ".pk8", ".der", ".ppk", ".asc", ".priv",
                              ".jwk", ".agekey", "_key", "-key", "_rsa", "_ecdsa", "_ed25519"}) ||
         is_any(name, {"key", "identity", "key.txt", "keys.txt"}) ||
         (name.ends_with(".json") &&
          has_any(name, {"key", "Key", "credentials", "account", "Account", "adminsdk"}));
}

}  // namespace cordon::masking
