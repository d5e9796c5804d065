// What Cordon knows about version managers and package managers. docs/toolchains.md describes it.
#pragma once

#include <array>
#include <string_view>

namespace cordon::policy {

// Each field but the name is a list, separated by spaces.
//
// A location is a list of alternatives, separated by "|". The first that is set counts, and the
// last is where the tool looks inside the sandbox. Each alternative is one of these, then a path:
//   ~                                the home
//   %cache, %config, %data, %state   an XDG base directory
//   $NAME                            a variable
//   {TOOL:KEY}                       a value in the `configuration` of a tool
//   {program:NAME}                   the prefix in which a program on PATH is installed
struct Tool {
  std::string_view name;

  // Locations that every sandbox shows copy-on-write. A bare $NAME is also passed in.
  std::string_view programs;
  std::string_view fixed_programs;  // the same, but read-only
  // If set, only the entries with these names are shown of `programs`.
  std::string_view parts;
  // Where versions are installed, relative to a directory of programs. Each version is searched for
  // credentials as the directory is, since pyenv may hold a conda with environments of its own.
  std::string_view versions;

  // Locations of files that are copied into the private home, without credentials.
  std::string_view settings;
  std::string_view kept_tables;  // all that is copied of a TOML file
  // Locations of directories with an entry for each trusted path. The workspace's are copied.
  std::string_view trust;

  std::string_view caches;  // the locations that --cache shows
  // For a tool that must be told where the first of them is: a $NAME, or FILE:KEY in the home.
  std::string_view cache_pointers;
  // Files in `programs` or `caches` that record a URL. One that holds a password is masked.
  std::string_view url_records;

  // The files that name registries and caches, the most important last, and their syntax.
  std::string_view configuration;
  enum class Syntax { ini, words, toml, yaml, xml } syntax = Syntax::ini;
  std::string_view overrides;  // VARIABLE=KEY

  std::string_view project_files;  // a project with one of these needs `rules`
  std::string_view lock_files;     // these tell the tool from others with the same `rules`
  std::string_view rules;
  std::string_view source;  // the preset that it downloads from, if that is not `rules`
};

inline constexpr auto kTools = std::to_array<Tool>({
    {.name = "asdf",
     .programs = "~/.asdf $ASDF_DATA_DIR",
     .versions = "installs/*/*",
     .settings = "$ASDF_CONFIG_FILE|~/.asdfrc ~/.tool-versions",
     .url_records = "plugins/*/.git/config"},
    {.name = "mise",
     .programs = "$MISE_DATA_DIR|%data/mise",
     .versions = "installs/*/*",
     .settings = "$MISE_GLOBAL_CONFIG_FILE|$MISE_CONFIG_DIR/config.toml|%config/mise/config.toml "
                 "$MISE_CONFIG_DIR/conf.d/*.toml|%config/mise/conf.d/*.toml ~/mise.toml "
                 "~/.mise.toml",
     .kept_tables = "alias env min_version plugins settings tool_alias tools",
     .trust = "$MISE_STATE_DIR/trusted-configs|%state/mise/trusted-configs",
     .url_records = "plugins/*/.git/config"},
    {.name = "direnv",
     .settings = "$DIRENV_CONFIG/direnv.toml|%config/direnv/direnv.toml",
     .kept_tables = "global whitelist",
     .trust = "%data/direnv/allow %data/direnv/deny"},
    {.name = "pyenv", .programs = "~/.pyenv $PYENV_ROOT", .versions = "versions/*"},
    {.name = "rbenv", .programs = "~/.rbenv $RBENV_ROOT", .versions = "versions/*"},
    {.name = "nodenv", .programs = "~/.nodenv", .versions = "versions/*"},
    {.name = "goenv", .programs = "~/.goenv", .versions = "versions/*"},
    {.name = "jenv", .programs = "~/.jenv", .versions = "versions/*"},
    {.name = "nvm", .programs = "~/.nvm $NVM_DIR", .versions = "versions/io.js/* versions/node/*"},
    {.name = "fnm", .programs = "$FNM_DIR|%data/fnm", .versions = "node-versions/*/installation"},
    {.name = "volta", .programs = "~/.volta $VOLTA_HOME", .versions = "tools/image/*/*"},
    {.name = "corepack", .programs = "$COREPACK_HOME|%cache/node/corepack"},
    {.name = "rustup", .programs = "~/.rustup $RUSTUP_HOME", .versions = "toolchains/*"},
    {.name = "rvm", .programs = "~/.rvm", .versions = "gems/* rubies/*"},
    {.name = "sdkman", .programs = "~/.sdkman $SDKMAN_DIR", .versions = "candidates/*/*"},
    {.name = "ghcup", .programs = "~/.ghcup", .versions = "ghc/*"},
    {.name = "opam", .programs = "~/.opam", .versions = "*"},
    {.name = "pipx",
     .programs = "~/.local/pipx %data/pipx",
     .versions = "venvs/*",
     .url_records = "venvs/*/pipx_metadata.json logs/*"},
    {.name = "conda",
     .programs = "~/anaconda3 ~/mambaforge ~/miniconda3 ~/miniforge3 $CONDA_PREFIX",
     .versions = "envs/*",
     .url_records = "pkgs/urls pkgs/urls.txt conda-meta/history envs/*/conda-meta/history",
     .project_files = "environment.yml environment.yaml",
     .rules = "@conda"},
    {.name = "homebrew", .fixed_programs = "~/.linuxbrew $HOMEBREW_PREFIX"},
    {.name = "sdks", .fixed_programs = "$CUDA_HOME $GOROOT $JAVA_HOME $VIRTUAL_ENV"},
    // Browser profiles, with their cookies, lie beside the browsers.
    {.name = "playwright",
     .programs = "$PLAYWRIGHT_BROWSERS_PATH|%cache/ms-playwright",
     .parts = "chromium*-[0-9]* ffmpeg*-[0-9]* firefox*-[0-9]* webkit*-[0-9]*"},

    {.name = "npm",
     .caches = "{npm:cache}/_cacache|~/.npm/_cacache",
     .configuration = "/etc/npmrc {program:node}/etc/npmrc $NPM_CONFIG_GLOBALCONFIG "
                      "$NPM_CONFIG_USERCONFIG|~/.npmrc",
     .overrides = "NPM_CONFIG_REGISTRY=registry NPM_CONFIG_CACHE=cache "
                  "NPM_CONFIG_STORE_DIR=store-dir NPM_CONFIG_CACHE_DIR=cache-dir",
     .project_files = "package.json",
     .lock_files = "package-lock.json npm-shrinkwrap.json",
     .rules = "@npm"},
    // Untold, pnpm would make a store in the workspace, which is a mount of its own.
    {.name = "pnpm",
     .caches = "{npm:store-dir}|{pnpm:store-dir}|$PNPM_HOME/store|%data/pnpm/store "
               "{npm:cache-dir}|{pnpm:cache-dir}|%cache/pnpm",
     .cache_pointers = ".config/pnpm/rc:store-dir $pnpm_config_store_dir",
     .configuration = "%config/pnpm/rc",
     .overrides = "pnpm_config_store_dir=store-dir",
     .lock_files = "pnpm-lock.yaml pnpm-workspace.yaml",
     .rules = "@npm"},
    {.name = "yarn-classic",
     .configuration = "~/.yarnrc",
     .syntax = Tool::Syntax::words,
     .overrides = "YARN_REGISTRY=registry YARN_CACHE_FOLDER=cache-folder"},
    {.name = "yarn",
     .caches = "{yarn-classic:cache-folder}|%cache/yarn "
               "{yarn:globalFolder}|$XDG_DATA_HOME/yarn/berry|~/.yarn/berry",
     .configuration = "~/.yarnrc.yml",
     .syntax = Tool::Syntax::yaml,
     .overrides = "YARN_NPM_REGISTRY_SERVER=npmRegistryServer YARN_NPM_AUTH_TOKEN=npmAuthToken "
                  "YARN_NPM_AUTH_IDENT=npmAuthIdent YARN_GLOBAL_FOLDER=globalFolder",
     .lock_files = "yarn.lock",
     .rules = "@npm"},
    {.name = "bun",
     .caches = "$BUN_INSTALL_CACHE_DIR|{bun:install.cache.dir}|$BUN_INSTALL/install/cache|"
               "$XDG_CACHE_HOME/.bun/install/cache|~/.bun/install/cache",
     .configuration = "$XDG_CONFIG_HOME/.bunfig.toml|~/.bunfig.toml",
     .syntax = Tool::Syntax::toml,
     .lock_files = "bun.lock bun.lockb",
     .rules = "@npm"},
    {.name = "pip",
     .caches = "{pip:cache-dir}|{pip:global.cache-dir}|%cache/pip",
     .configuration = "/etc/xdg/pip/pip.conf /etc/pip.conf ~/.pip/pip.conf %config/pip/pip.conf "
                      "$VIRTUAL_ENV/pip.conf $PIP_CONFIG_FILE",
     .overrides = "PIP_INDEX_URL=index-url PIP_EXTRA_INDEX_URL=extra-index-url "
                  "PIP_TRUSTED_HOST=trusted-host PIP_CACHE_DIR=cache-dir",
     .project_files = "pyproject.toml requirements*.txt setup.py Pipfile",
     .lock_files = "requirements*.txt",
     .rules = "@pypi"},
    {.name = "uv",
     .programs = "$UV_PYTHON_INSTALL_DIR|%data/uv/python $UV_TOOL_DIR|%data/uv/tools",
     .versions = "*",
     .caches = "{uv:cache-dir}|%cache/uv",
     .url_records = "*/uv-receipt.toml git-v0/db/*/.git/FETCH_HEAD",
     .configuration = "/etc/uv/uv.toml $UV_CONFIG_FILE|%config/uv/uv.toml",
     .syntax = Tool::Syntax::toml,
     .overrides = "UV_CACHE_DIR=cache-dir UV_INDEX_URL=index-url",
     .lock_files = "uv.lock",
     .rules = "@pypi"},
    {.name = "cargo",
     .caches = "$CARGO_HOME/registry|~/.cargo/registry $CARGO_HOME/git|~/.cargo/git",
     .url_records = "db/*/FETCH_HEAD index/*/.git/FETCH_HEAD",
     .configuration = "$CARGO_HOME/config.toml|~/.cargo/config.toml "
                      "$CARGO_HOME/config|~/.cargo/config "
                      "$CARGO_HOME/credentials.toml|~/.cargo/credentials.toml "
                      "$CARGO_HOME/credentials|~/.cargo/credentials",
     .syntax = Tool::Syntax::toml,
     .project_files = "Cargo.toml",
     .rules = "@crates"},
    {.name = "go",
     .caches = "{go:GOMODCACHE}|{go:GOPATH}/pkg/mod|~/go/pkg/mod",
     .url_records = "cache/vcs/*/config cache/vcs/*/FETCH_HEAD cache/vcs/*.info",
     .configuration = "$GOENV|%config/go/env",
     .overrides = "GOMODCACHE=GOMODCACHE GOPATH=GOPATH GOPROXY=GOPROXY GOSUMDB=GOSUMDB "
                  "GOPRIVATE=GOPRIVATE GONOPROXY=GONOPROXY GONOSUMDB=GONOSUMDB",
     .project_files = "go.mod",
     .rules = "@go"},
    {.name = "maven",
     .caches = "{maven:localRepository}|~/.m2/repository "
               "$MAVEN_USER_HOME/wrapper/dists|~/.m2/wrapper/dists",
     .configuration = "{program:mvn}/conf/settings.xml ~/.m2/settings.xml",
     .syntax = Tool::Syntax::xml,
     .project_files = "pom.xml",
     .lock_files = "pom.xml",
     .rules = "@maven"},
    // The rest of its caches holds compiled build scripts, and the properties that they were given.
    {.name = "gradle",
     .caches = "$GRADLE_USER_HOME/caches/modules-2|~/.gradle/caches/modules-2 "
               "$GRADLE_USER_HOME/wrapper/dists|~/.gradle/wrapper/dists",
     .lock_files = "build.gradle build.gradle.kts",
     .rules = "@maven"},
    {.name = "pre-commit",
     .caches = "$PRE_COMMIT_HOME|%cache/pre-commit",
     .url_records = "db.db pre-commit.log */.git/config */.git/FETCH_HEAD",
     .lock_files = ".pre-commit-config.yaml",
     .source = "@github"},
    {.name = "bundler",
     .project_files = "Gemfile",
     .rules = "rubygems.org:443 index.rubygems.org:443"},
    {.name = "composer", .project_files = "composer.json", .rules = "repo.packagist.org:443"},
});

// Files that hold credentials, relative to a directory of programs, an installed version, or a
// cache. They are masked.
inline constexpr auto kCredentialFiles = std::to_array<std::string_view>(
    {".condarc", ".env", ".git-credentials", ".mambarc", ".netrc", ".npmrc", ".pypirc",
     ".rbenv-vars", "auth.json", "condarc", "condarc.d", "credentials", "credentials.json",
     "credentials.toml", "etc/gemrc", "etc/npmrc", "etc/pip.conf", "pip.conf", "vars"});

// Files in the same places that set variables or properties. One that sets a secret is masked.
inline constexpr auto kVariableFiles = std::to_array<std::string_view>(
    {"bin/postactivate", "conda-meta/state", "conf/settings.xml",
     "etc/conda/activate.d/env_vars.sh", "gradle.properties", "lib/node_modules/npm/npmrc"});

// Null if there is no such tool.
constexpr const Tool* find_tool(std::string_view name) {
  for (const Tool& tool : kTools) {
    if (tool.name == name) return &tool;
  }
  return nullptr;
}

}  // namespace cordon::policy
