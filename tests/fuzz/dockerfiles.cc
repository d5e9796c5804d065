// A cloned project's Dockerfile and .dockerignore.
#include <algorithm>

#include "base/path.h"
#include "dockerfile/ignore.h"
#include "dockerfile/recipe.h"
#include "target.h"

namespace cordon::fuzz {
namespace {

bool is_normal(const std::string& path) {
  return path.starts_with('/') && normalize(path) == path && path.find('\0') == std::string::npos;
}

void check_copy_step(const dockerfile::Copy& copy, size_t stage) {
  REQUIRE(is_normal(copy.destination) && (!copy.from || *copy.from < stage));
  for (const dockerfile::Copy::Source& source : copy.sources) {
    if (const auto* path = std::get_if<dockerfile::PathSource>(&source))
      REQUIRE(is_normal(path->pattern));
    if (const auto* url = std::get_if<dockerfile::UrlSource>(&source))
      REQUIRE(url->url.starts_with("http") && is_normal("/" + url->name) &&
              base_name(url->name) == url->name);
  }
}

void check_run_step(const dockerfile::Run& run, size_t stage) {
  REQUIRE(!run.command.empty() && is_normal(run.workdir));
  for (const dockerfile::Mount& mount : run.mounts) {
    REQUIRE(is_normal(mount.target) && (!mount.from || *mount.from < stage));
    if (mount.kind == dockerfile::Mount::Kind::bind) REQUIRE(is_normal(mount.source));
  }
}

// No path leads upwards, a stage reads only earlier ones, and the user is told of every image.
void recipes(std::string_view input) {
  const dockerfile::Dockerfile file = dockerfile::parse_dockerfile(input, "Dockerfile");
  const dockerfile::RecipeOptions options{.arguments = {{"GIVEN", "a/../b c"}},
                                          .architecture = "amd64",
                                          .secrets = {"KEY"},
                                          .configuration_of = [](const std::string&) {
                                            return Json{{"config", Fields()}};
                                          }};
  const Strings images = dockerfile::images_needed(file, options);
  const dockerfile::Recipe recipe = dockerfile::make_recipe(file, options);
  const bool has_triggers =
      std::ranges::count(file.instructions, "ONBUILD", &dockerfile::Instruction::keyword) > 0;
  for (size_t index = 0; index < recipe.stages.size(); ++index) {
    const dockerfile::Stage& stage = recipe.stages[index];
    REQUIRE(!stage.parent || *stage.parent < index);
    REQUIRE(stage.image.empty() || has_triggers || std::ranges::count(images, stage.image) == 1);
    for (const dockerfile::Step& step : stage.steps) {
      if (const auto* copy = std::get_if<dockerfile::Copy>(&step.action))
        check_copy_step(*copy, index);
      if (const auto* run = std::get_if<dockerfile::Run>(&step.action)) check_run_step(*run, index);
    }
  }
}

Strings recipes_seeds() {
  return {
      "# escape=`\nARG V=1.2\nFROM --platform=$BUILDPLATFORM a:${V%.*} AS b\nARG GIVEN\n"
      "ENV A=\"${GIVEN//a/b} `\n c\" B=${C:-'d'}\nWORKDIR ../$A\nONBUILD COPY --from=e . .\n"
      "FROM b\nCOPY --from=0 --chmod=u+x --parents --exclude=*.md a/./b* [c] /d/\n",
      "FROM a\nRUN --mount=type=cache,target=/a,uid=1 --mount=from=b,src=c,dst=d,rw "
      "--mount=type=secret,id=key,env=K <<-'E'\n\t#!/bin/sh\n\tE\nCOPY <<A <<B /c/\n$A\nA\nB\n"
      "ADD [\"https://example.test/a%2f\", \"b\"]\n",
      "FROM scratch\nEXPOSE 1-3/udp\nVOLUME /a\nLABEL a b\nUSER 1:2\nSTOPSIGNAL 9\nSHELL [\"a\"]\n"
      "CMD b\nENTRYPOINT []\nHEALTHCHECK --interval=1s CMD [\"a\"]\nMAINTAINER a\n"};
}

// A path, and then the file. A walk that skips an ignored directory must miss nothing.
void ignore_rules(std::string_view input) {
  const std::string path = normalize(join("/", take_part(input))).substr(1);
  const dockerfile::IgnoreRules rules = dockerfile::IgnoreRules::parse_file(input);
  const std::string_view directory = parent_of(path);
  if (rules.ignores(directory) && !rules.may_keep_beneath(directory)) REQUIRE(rules.ignores(path));
}

Strings ignore_rules_seeds() { return {"a/b/c.md\n# d\na\n!a/*/[c-d].md\n**/e\n**.f\n/g/**"}; }

const Registration kDockerfiles[] = {{"dockerfile", {recipes, recipes_seeds}},
                                     {"dockerignore", {ignore_rules, ignore_rules_seeds}}};

}  // namespace
}  // namespace cordon::fuzz
