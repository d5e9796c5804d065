// Git's files, as a workload or a cloned project has them.
#include <zlib.h>

#include "plan/host/git_settings.h"
#include "sys/files.h"
#include "target.h"
#include "workspace/git/ignore.h"
#include "workspace/git/index.h"
#include "workspace/git/objects.h"
#include "workspace/git/refs.h"

namespace cordon::fuzz {
namespace {

using namespace std::string_literals;

void git_index(std::string_view input) {
  const std::optional<workspace::GitIndex> index = workspace::GitIndex::parse(input);
  if (!index) return;
  const std::optional<workspace::GitIndex> again = workspace::GitIndex::parse(index->serialize());
  REQUIRE(again && again->staged_fingerprint() == index->staged_fingerprint());
}

Strings git_index_seeds() {
  const std::string stat = std::string(24, '\0') + "\0\0\x81\xa4"s + std::string(32, '\1');
  const std::string end = "TREE\0\0\0\1x"s + std::string(20, '\0');
  Strings seeds = {"DIRC\0\0\0\2\0\0\0\1"s + stat + "\0\1a\0"s + end,
                   "DIRC\0\0\0\4\0\0\0\2"s + stat + "\0\3\0a/b\0"s + stat + "\0\3\1c\0"s + end};
  for (const std::string& seed : seeds) REQUIRE(workspace::GitIndex::parse(seed));
  return seeds;
}

// One reference's own file, and then the packed ones.
void git_refs(std::string_view input) {
  const std::string loose(take_part(input, '\0'));
  const auto refs_of = [&](const std::string& packed) {
    return workspace::Refs(
        [&loose, packed](const std::string& name, size_t) -> std::optional<std::string> {
          if (name == workspace::kPackedRefs) return packed;
          return name == "HEAD" ? std::optional(loose) : std::nullopt;
        });
  };
  const workspace::Refs refs = refs_of(std::string(input));
  if (const std::optional<std::string> head = refs.value_of("HEAD"))
    REQUIRE(workspace::is_object_id(*head) || head->starts_with("ref: refs/"));
  auto rest = refs.packed();
  for (const auto& [name, id] : rest)
    REQUIRE(name.starts_with("refs/") && name.find("..") == std::string::npos &&
            workspace::is_object_id(id));
  if (rest.empty()) return;
  const std::string first = rest.extract(rest.begin()).key();
  REQUIRE(refs_of(refs.packed_without({first})).packed() == rest);
}

Strings git_refs_seeds() {
  const std::string id(40, 'a');
  return {"ref: refs/heads/main\n\0# pack-refs with: peeled\n"s + id + " refs/heads/main\n" + id +
              " refs/tags/v1\n^" + id + "\n",
          id};
}

// The input serves as a loose object, before and after its compression, and as a pack's index.
void git_objects(std::string_view input) {
  const std::string packed_id(40, 'a');
  const std::string raw_id(40, 'b');
  std::string packed(compressBound(input.size()), '\0');
  uLongf size = packed.size();
  REQUIRE(compress2(reinterpret_cast<Bytef*>(packed.data()), &size,
                    reinterpret_cast<const Bytef*>(input.data()), input.size(), 0) == Z_OK);
  packed.resize(size);
  for (const char* name : {"aa", "bb", "pack"})
    make_directories(join("/tmp/git/objects", name), 0755);
  const Fd top = open_file(kCurrentDirectory, "/tmp/git", kOpenDirectory);
  const std::map<std::string, std::string_view> files = {
      {"objects/aa/" + packed_id.substr(2), packed},
      {"objects/bb/" + raw_id.substr(2), input},
      {"objects/pack/a.idx", input}};
  for (const auto& [path, content] : files)
    write_all(open_file(top, path, O_WRONLY | O_CREAT | O_TRUNC, 0644), content, path);
  workspace::TreeReader tree(top);
  for (const auto& [path, content] : files)
    REQUIRE(!workspace::is_intact(tree.open(path), path) || path.ends_with(".idx"));
  for (const std::string& tip : {packed_id, raw_id}) {
    const workspace::NewHistory history =
        workspace::trace_new_history(tree, "objects", tip, [](const auto&) { return true; });
    for (const std::string& id : history.depends_on) {
      REQUIRE(workspace::is_object_id(id));
      workspace::has_object(tree, "objects", id);
    }
  }
  workspace::has_object(tree, "objects", std::string(64, 'c'));
}

Strings git_objects_seeds() {
  return {"commit 9\0tree "s + std::string(40, 'c') + "\nparent " + std::string(40, 'b') + "\n\nx",
          "\xfftOc\0\0\0\2"s + std::string(1023, '\0') + "\2" + std::string(64, '\xcc')};
}

// A path, and then a text that serves as settings and as an ignore file.
void git_settings(std::string_view input) {
  const std::string_view name = take_part(input);
  plan::parse_git_config(input);
  const auto entries =
      plan::parse_git_config("[user]\nname = " + plan::quote_git_value(input) + "\n");
  REQUIRE(entries.size() == 1 && entries.front().value == input);
  if (name.empty() || name.find_first_of("/\0"s) != std::string_view::npos) return;
  make_directories("/tmp/work", 0755);
  const Fd top = open_file(kCurrentDirectory, "/tmp/work", kOpenDirectory);
  replace_file(top, ".gitignore", input);
  const std::string path = join("src", name);
  REQUIRE(workspace::GitIgnore(top).ignored_part(path, false) <= path.size());
}

Strings git_settings_seeds() {
  return {"a.o\n*.o\n!/src/**/b?\n[a-z]/\n\\#x \n",
          "a\n[includeIf \"gitdir:~/w/\"]\n\tpath = \"a\\\"b\" ; c\\\n d\nflag\n"};
}

const Registration kGit[] = {{"git-index", {git_index, git_index_seeds}},
                             {"git-refs", {git_refs, git_refs_seeds}},
                             {"git-objects", {git_objects, git_objects_seeds}},
                             {"git-settings", {git_settings, git_settings_seeds}}};

}  // namespace
}  // namespace cordon::fuzz
