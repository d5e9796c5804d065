// Dockerfiles, from their text to a recipe.
#include <gtest/gtest.h>
#include <sys/stat.h>

#include "dockerfile/expansion.h"
#include "dockerfile/ignore.h"
#include "dockerfile/mode.h"
#include "dockerfile/recipe.h"
#include "support.h"

namespace cordon::dockerfile {
namespace {

RecipeOptions recipe_options() {
  return {.architecture = "amd64", .configuration_of = [](const std::string& image) {
            if (image == "triggers:latest")
              return Json::parse(R"({"config": {"OnBuild": ["COPY --from=tools /a /b"]}})");
            return Json::parse(R"({"config": {"Env": ["BASE=1"], "Cmd": ["sh"]}})");
          }};
}

Recipe recipe_of(std::string_view text, const RecipeOptions& options = recipe_options()) {
  return make_recipe(parse_dockerfile(text, "Dockerfile"), options);
}

Json settings_after(const std::string& lines) {
  return recipe_of("FROM base\n" + lines).stages.back().configuration["config"];
}

template <typename Action>
Action last_action(const std::string& lines, const RecipeOptions& options = recipe_options()) {
  return std::get<Action>(
      recipe_of("FROM base\n" + lines, options).stages.back().steps.back().action);
}

TEST(DockerfileSyntax, JoinsLinesAndDropsComments) {
  const Dockerfile file = parse_dockerfile(
      "\xef\xbb\xbf# note\r\n\r\n  from a\r\nRUN one \\  \n  # inside\n\n  two # kept\nRUN a\\\\\n"
      "RUN --mount=type=cache,target=\"/a b\" -- --x",
      "D");
  ASSERT_EQ(file.instructions.size(), 4U);
  EXPECT_EQ(file.instructions[0].keyword, "FROM");
  EXPECT_EQ(file.instructions[0].line, 3U);
  EXPECT_EQ(file.instructions[1].arguments, "one   two # kept");
  EXPECT_EQ(file.instructions[2].arguments, "a\\\\");
  EXPECT_EQ(file.instructions[3].line, 9U);
  EXPECT_EQ(file.instructions[3].options.at(0).value, "type=cache,target=/a b");
  EXPECT_EQ(file.instructions[3].arguments, "--x");
}

TEST(DockerfileSyntax, DirectivesCountOnlyAtTheTop) {
  const char* body = "FROM a\nRUN a `\n RUN b \\\n";
  EXPECT_EQ(
      parse_dockerfile(std::string("# syntax=docker/dockerfile:1\n#  Escape = `\n") + body, "D")
          .instructions.size(),
      2U);
  EXPECT_EQ(parse_dockerfile(std::string("# note\n# escape=`\n") + body, "D").instructions.size(),
            3U);
  EXPECT_FAILS(parse_dockerfile("# escape=`\n# escape=`\n", "D"), "D:2: the directive escape is");
  EXPECT_FAILS(parse_dockerfile("# escape=x\n", "D"), "D:1: the escape character");
  EXPECT_FAILS(parse_dockerfile("# syntax=example.test/own\n", "D"), "is not supported");
}

TEST(DockerfileSyntax, ReadsHeredocs) {
  const Dockerfile file = parse_dockerfile(
      "RUN cat <<A >a && cat 3<<-'B' \"<<C\" <<<D\n# one\nA\n\ttwo\n\tB\nRUN cat << E\nE\nCMD <<F",
      "D");
  ASSERT_EQ(file.instructions.size(), 3U);
  const std::vector<Heredoc>& heredocs = file.instructions[0].heredocs;
  ASSERT_EQ(heredocs.size(), 2U);
  EXPECT_EQ(heredocs[0].content(), "# one\n");
  EXPECT_FALSE(heredocs[0].is_quoted);
  EXPECT_EQ(heredocs[1].content(), "two\n");
  EXPECT_TRUE(heredocs[1].is_quoted);
  EXPECT_EQ(file.instructions[1].line, 6U);
  EXPECT_FAILS(parse_dockerfile("FROM a\nRUN <<A\n A\n", "D"), "D:2: the here-document <<A has no");
}

TEST(DockerfileExpansion, HasQuotesAndEveryModifier) {
  const Variables variables{{"A", "a.b.c"}, {"EMPTY", ""}, {"S", "x*é"}, {"P", "/a/b"}};
  for (const auto& [word, expected] : TextPairs{
           {"$A-${A}_$A_", "a.b.c-a.b.c_"},
           {R"('$A' "$A" \$A "\$\a\"" $ $$ $1x)", R"($A a.b.c $A $\a" $  x)"},
           {"${NONE:-d}${EMPTY:-d}${EMPTY-d}${NONE-d}", "ddd"},
           {"${NONE:+s}${EMPTY:+s}${EMPTY+s}${A:+${A}!}", "sa.b.c!"},
           {"${EMPTY?}${A:?}", "a.b.c"},
           {"${A#*.} ${A##*.} ${A%.*} ${A%%.*} ${A#x}", "b.c c a.b a a.b.c"},
           {"${A/./-} ${A//./-} ${A/.*/} ${A//?/x}", "a-b.c a-b-c a xxxxx"},
           {R"(${S#x\*} ${S%?} ${S#\*} ${P//\//_})", "é x* x*é _a_b"},
           {R"(${NONE:-"a}b"})", "a}b"},
       })
    EXPECT_EQ(expand_word(word, variables), expected) << word;
  EXPECT_EQ(expand_word("`$A\\$A", variables, '`'), "$A\\a.b.c");
  EXPECT_EQ(expand_document("'$A' \"\\$A\n", variables), "'a.b.c' \"$A\n");
  EXPECT_FAILS(expand_word("${EMPTY:?give it}", variables), "EMPTY: give it");
  EXPECT_FAILS(expand_word("${A:1:2}", variables), "not supported");
  for (const char* word : {"${A", "${}", "${A:-x", "'a", "\"a", "${A/x}"})
    EXPECT_NE(error_of([&] { return expand_word(word, variables); }), "") << word;
}

TEST(DockerfileExpansion, IsBounded) {
  std::string doubling = "FROM base\nENV A=xxxxxxxx\n";
  std::string nested;
  for (int count = 0; count < 64; ++count) {
    doubling += "ENV A=$A$A\n";
    nested += "${A:-";
  }
  EXPECT_FAILS(recipe_of(doubling), "expands to");
  EXPECT_FAILS(expand_word(nested, {}), "nested too deeply");
  EXPECT_FAILS(expand_word("${A//*b/}", {{"A", std::string(5000, 'a')}}), "takes too long");
}

TEST(DockerfileIgnore, TheLastMatchDecidesAndPatternsAreAnchored) {
  const IgnoreRules rules = IgnoreRules::parse_file(
      "# note\n/dist/\n*.md\n!README.md\n**/*.pyc\n**.log\n ./a/../tmp "
      "\ndocs\n!docs/*/keep\nout/**\r\n");
  for (const char* path : {"dist", "dist/a/b", "A.md", "x.pyc", "a/b/x.pyc", "a/x.log", "tmp",
                           "docs", "docs/a/b", "out/a"})
    EXPECT_TRUE(rules.ignores(path)) << path;
  for (const char* path :
       {"", "# note", "src/dist", "src/A.md", "README.md", "docs/a/keep/b", "out"})
    EXPECT_FALSE(rules.ignores(path)) << path;
  EXPECT_TRUE(rules.may_keep_beneath("docs/a"));
  EXPECT_FALSE(rules.may_keep_beneath("dist"));
  EXPECT_FALSE(rules.may_keep_beneath("docs/a/b"));
  EXPECT_FAILS(IgnoreRules::parse_file("key[0-9\n"), "lacks a ]");
}

TEST(DockerfileMode, IsOctalOrSymbolic) {
  EXPECT_EQ(change_mode(S_IFREG | 0600, "4755"), S_IFREG | 04755U);
  EXPECT_EQ(change_mode(S_IFREG | 0600, "u=rwX,go=rX"), S_IFREG | 0644U);
  EXPECT_EQ(change_mode(S_IFDIR | 0700, "u=rwX,go=rX"), S_IFDIR | 0755U);
  EXPECT_EQ(change_mode(0640, "+x,g=u,o-x+t,u+s"), 05770U);
  for (const char* change : {"8", "17777", "u", "z+x", "u+q", ","})
    EXPECT_FAILS(change_mode(0, change), "is not a mode");
}

TEST(DockerfileRecipe, SetsEachSetting) {
  EXPECT_EQ(settings_after(R"(ENV A="1 2" BASE=2 B=$BASE
ENV OLD some "words"
LABEL "a b"=$B
ARG PORT=80
EXPOSE $PORT 8000-8001/UDP 127.0.0.1:9:80
VOLUME ["/a"]
VOLUME /b /c
WORKDIR /srv
WORKDIR ../app/./$B
USER u:$B
STOPSIGNAL SIGQUIT
SHELL ["bash", "-ec"]
ENTRYPOINT run $A
HEALTHCHECK --interval=1m30s --timeout=0s --retries=2 CMD ping
ONBUILD RUN <<A
one
A
)"),
            Json::parse(R"({
"Env": ["BASE=2", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "A=1 2",
        "B=1", "OLD=some words"],
"Labels": {"a b": "1"}, "ExposedPorts": {"80/tcp": {}, "8000/udp": {}, "8001/udp": {}},
"Volumes": {"/a": {}, "/b": {}, "/c": {}}, "WorkingDir": "/app/1", "User": "u:1",
"StopSignal": "SIGQUIT", "Shell": ["bash", "-ec"], "Entrypoint": ["bash", "-ec", "run $A"],
"Healthcheck": {"Test": ["CMD-SHELL", "ping"], "Interval": 90000000000, "Retries": 2},
"OnBuild": ["RUN <<A\none\nA"]})"));
  EXPECT_EQ(settings_after("CMD [\"a\"]\nENTRYPOINT [\"b\"]").texts("Cmd"), Strings{"a"});
  EXPECT_EQ(settings_after("CMD ['a']").texts("Cmd"), (Strings{"/bin/sh", "-c", "['a']"}));
}

TEST(DockerfileRecipe, ArgumentsHaveScopes) {
  RecipeOptions options = recipe_options();
  options.arguments = {{"GIVEN", "g"}, {"UNUSED", "u"}, {"http_proxy", "p"}};
  const Recipe recipe = recipe_of(
      "ARG TAG=1 OUTER=o\nFROM base:$TAG-$TARGETARCH AS a\nARG GIVEN=d OWN=$GIVEN NONE TAG "
      "TARGETOS\n"
      "FROM a\nRUN x",
      options);
  EXPECT_EQ(recipe.stages.front().image, "base:1-amd64");
  const auto& run = std::get<dockerfile::Run>(recipe.stages.back().steps.back().action);
  Strings environment = run.environment;
  std::erase_if(environment, [](const std::string& each) { return each.starts_with("PATH="); });
  EXPECT_EQ(environment, (Strings{"BASE=1", "GIVEN=g", "OWN=g", "TAG=1", "TARGETOS=linux"}));
  EXPECT_EQ(run.proxy_variables, Strings{"http_proxy=p"});
  EXPECT_EQ(recipe.stages.back().configuration["config"].texts("Env").size(), 2U);
  EXPECT_EQ(recipe.notices, Strings{"warning: Dockerfile has no ARG UNUSED"});
}

TEST(DockerfileRecipe, HasOnlyTheStagesThatAreNeeded) {
  const char* text =
      "FROM one AS A\nFROM two AS b\nRUN --mount=type=ssh x\nFROM triggers\nCOPY --from=a / /\n"
      "RUN --mount=from=three,target=/m x";
  Strings names;
  for (const Stage& stage : recipe_of(text).stages) names.push_back(stage.name);
  EXPECT_EQ(names,
            (Strings{"triggers:latest", "tools:latest", "one:latest", "a", "three:latest", "2"}));
  EXPECT_EQ(recipe_of(text).stages.back().steps.size(), 3U);
  EXPECT_TRUE(recipe_of(text).stages.back().configuration["config"]["OnBuild"].is_null());
  RecipeOptions options = recipe_options();
  EXPECT_EQ(images_needed(parse_dockerfile(text, "D"), options),
            (Strings{"triggers:latest", "three:latest", "one:latest"}));
  options.target = "a";
  EXPECT_EQ(recipe_of(text, options).stages.size(), 2U);
  options.target = "c";
  EXPECT_FAILS(recipe_of(text, options), "no stage named c; it has a, b");
}

TEST(DockerfileRecipe, RunTakesThreeForms) {
  EXPECT_EQ(last_action<dockerfile::Run>(R"(RUN ["a", "$B"])").command, (Strings{"a", "$B"}));
  EXPECT_EQ(last_action<dockerfile::Run>("RUN <<-A\n\tone\n\tA").command.back(), "one\n");
  EXPECT_EQ(last_action<dockerfile::Run>("RUN cat <<A >b\n$C\nA").command.back(),
            "cat <<A >b\n$C\nA");
  const auto script = last_action<dockerfile::Run>("RUN <<A\n#!/bin/awk -f\nA");
  EXPECT_EQ(script.mounts.at(0).source, "#!/bin/awk -f\n");
  EXPECT_EQ(script.command.back(), script.mounts.at(0).target);
}

TEST(DockerfileRecipe, CopyStaysInsideItsSource) {
  const auto copy = last_action<Copy>(
      "WORKDIR /w\nADD --chown=$BASE ../../a https://example.test/b%20c?d=/e <<F sub/\n$BASE\nF");
  EXPECT_EQ(std::get<PathSource>(copy.sources.at(0)).pattern, "/a");
  EXPECT_EQ(std::get<UrlSource>(copy.sources.at(1)).name, "b c");
  EXPECT_EQ(std::get<TextSource>(copy.sources.at(2)).content, "1\n");
  EXPECT_EQ(copy.destination, "/w/sub");
  EXPECT_TRUE(copy.is_into_directory);
  EXPECT_EQ(copy.owner, "1");
}

TEST(DockerfileRecipe, RefusesByNameAndLine) {
  for (const auto& [line, words] : TextPairs{
           {"COPPY a b", "unknown instruction COPPY; did you mean COPY?"},
           {"RUN", "RUN needs an argument"},
           {"RUN [1]", "a JSON list must hold only strings"},
           {"RUN --mount=type=ssh x", "RUN --mount=type=ssh is not supported"},
           {"RUN --mount=type=cache,target=/a,from=b x", "RUN --mount=type=cache,from is not"},
           {"RUN --mount=type=secret,id=k,required x", "the secret k is required"},
           {"RUN --mount=target=/proc/x x", "nothing can be mounted at /proc/x"},
           {"RUN --network=host x", "RUN --network=host is not supported"},
           {"RUN --security=insecure x", "RUN --security=insecure is not supported"},
           {"RUN --device=gpu x", "RUN --device is not supported"},
           {"ADD git@example.test:a.git /a", "ADD of a git repository is not supported"},
           {"ADD --checksum=md5:0 http://example.test/ /a", "ADD --checksum=md5:0 is not"},
           {"COPY http://example.test/ /a", "COPY takes no URL"},
           {"COPY a", "COPY needs a source and a destination"},
           {"COPY --chmod=9 a b", "'9' is not a mode"},
           {"COPY --from=0 a b", "the stages need each other in a circle"},
           {"COPY --from=$A a b", "from=$A cannot have a variable"},
           {"FROM --platform=linux/s390x b", "FROM --platform=linux/s390x is not supported"},
           {"FROM $NONE", "the image's name $NONE is empty"},
           {"FROM a AS 1b", "a stage's name starts with a letter"},
           {"ENV A", "write ENV NAME=VALUE"},
           {"EXPOSE 70000", "'70000' is not a port"},
           {"STOPSIGNAL SIGNOPE", "'SIGNOPE' is not a signal"},
           {"SHELL bash", "SHELL takes a JSON list"},
           {"ONBUILD FROM a", "FROM cannot follow ONBUILD"},
       })
    EXPECT_FAILS(recipe_of("FROM base\n" + line), "Dockerfile:2: " + words);
  EXPECT_FAILS(recipe_of("RUN x"), "Dockerfile:1: RUN cannot come before the first FROM");
  EXPECT_FAILS(recipe_of("# only this"), "Dockerfile: it has no FROM");
}

}  // namespace
}  // namespace cordon::dockerfile
