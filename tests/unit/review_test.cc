// Which changes are risky, which of them an apply takes, and how their paths are shown.
#include <map>

#include "support.h"
#include "workspace/patch.h"
#include "workspace/risk.h"
#include "workspace/selection.h"

namespace cordon::workspace {
namespace {

TEST(Risk, WhatRunsByItselfIsRiskyAtAnyDepthAndInAnyCase) {
  for (const char* path : {".envrc", "a/b/.EnvRC", ".vscode/tasks.json", "cordon.toml", "lib/.git",
                           ".github/workflows/ci.yml", ".husky/pre-commit", ".claude/settings.json",
                           "node_modules/a/.git", ".vscode/node_modules/a"}) {
    EXPECT_NE(risk_of_path(path), "") << path;
  }
  for (const char* path : {"src/main.cc", ".gitignore", ".envrc.example", "envrc", "toml",
                           ".github/README.md", "node_modules/a/.vscode/tasks.json"}) {
    EXPECT_EQ(risk_of_path(path), "") << path;
  }
}

TEST(Risk, InAGitDirectoryAllButKnownDataIsRisky) {
  for (const char* path : {"config", "CONFIG", "hooks/pre-commit", "info/attributes", "commondir",
                           "objects/info/alternates", "rebase-merge/git-rebase-todo", "novel"}) {
    EXPECT_NE(risk_in_git_directory(path), "") << path;
  }
  for (const char* path : {"HEAD", "index", "objects/ab/cdef", "refs/heads/config", "info/exclude",
                           "hooks/pre-commit.sample", "COMMIT_EDITMSG"}) {
    EXPECT_EQ(risk_in_git_directory(path), "") << path;
  }
}

// Of the link a/link in the workspace /app.
bool escapes(const std::string& target, std::map<std::string, std::string> links = {}) {
  links["a/link"] = target;
  return leads_outside("a/link", "/app", [&](const std::string& path) {
    return links.contains(path) ? std::optional(links.at(path)) : std::nullopt;
  });
}

TEST(Risk, ALinkIsJudgedByWhereItEnds) {
  for (const char* target : {"b", "../b", "..", "/app", "/app/a/../b"}) {
    EXPECT_FALSE(escapes(target)) << target;
  }
  for (const char* target : {"../..", "b/../../../c", "/decoy", "/apple", "/app/../b", "link"}) {
    EXPECT_TRUE(escapes(target)) << target;
  }
  EXPECT_FALSE(escapes("up/.."));
  EXPECT_TRUE(escapes("up/..", {{"a/up", ".."}}));
}

constexpr Stamp kNothing;
constexpr Stamp kFile{S_IFREG | 0644};
constexpr Stamp kDirectory{S_IFDIR | 0755};

// One letter a change: `wanted` has 'w' for those asked for; the result, left, taken or held.
std::string select(const std::vector<Change>& changes, std::string_view wanted,
                   bool risky = false) {
  std::string letters;
  const auto is_wanted = [&](size_t index) { return wanted.at(index) == 'w'; };
  for (const Choice choice : select_changes(changes, is_wanted, risky)) {
    letters += std::string_view("lth").at(static_cast<size_t>(choice));
  }
  return letters;
}

TEST(Selection, ANewFileBringsItsNewDirectories) {
  const std::vector<Change> changes = {{"a", kNothing, kDirectory},
                                       {"a/b", kNothing, kDirectory},
                                       {"a/b/c", kNothing, kFile},
                                       {"a/d", kNothing, kFile},
                                       {"ab", kNothing, kFile}};
  EXPECT_EQ(select(changes, "--w--"), "tttll");
  EXPECT_EQ(select(changes, "----w"), "llllt");
}

TEST(Selection, ADirectoryGoesOnlyWithAllThatIsInIt) {
  const std::vector<Change> changes = {
      {"a", kDirectory, kNothing}, {"a/b", kFile, kNothing}, {"a/c", kFile, kNothing}};
  EXPECT_EQ(select(changes, "www"), "ttt");
  EXPECT_EQ(select(changes, "ww-"), "ltl");
}

TEST(Selection, ARiskyDirectoryIsHeldWithItsContent) {
  const std::vector<Change> changes = {{"a", kNothing, kDirectory, Conflict::none, "risky"},
                                       {"a/b", kNothing, kFile},
                                       {"a/c", kNothing, kFile, Conflict::none, "", 1}};
  EXPECT_EQ(select(changes, "www"), "hht");
  EXPECT_EQ(select(changes, "-w-"), "lhl");
  EXPECT_EQ(select(changes, "www", true), "ttt");
}

TEST(QuotePath, EscapesAsGitDoes) {
  EXPECT_EQ(quote_path("a b/é.txt"), "a b/é.txt");
  EXPECT_EQ(quote_path("a\"b\\c"), R"("a\"b\\c")");
  EXPECT_EQ(quote_path("a\n\t\x1b\xff"), R"("a\n\t\033\377")");
}

}  // namespace
}  // namespace cordon::workspace
