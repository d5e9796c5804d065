#include "dockerfile/recipe.h"

#include <algorithm>
#include <set>
#include <span>

#include "base/text.h"
#include "dockerfile/scope.h"
#include "policy/image_name.h"

namespace cordon::dockerfile {
namespace {

constexpr size_t kMaxRecipeBytes = 64 << 20;
constexpr size_t kMaxStages = 500;
constexpr const char* kDefaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

// What a name stands for: a stage of the Dockerfile, by its number, or an image. The empty name is
// that of scratch.
using Origin = std::variant<size_t, std::string>;

struct WrittenStage {
  const Instruction* from;
  std::string name;
  std::string base;  // not expanded yet
  std::span<const Instruction> body;
};

// A Dockerfile's global arguments and its stages.
class Outline {
 public:
  Outline(const Dockerfile& file, const RecipeOptions& options) : file_(file), options_(options) {
    for (const std::string side : {"BUILD", "TARGET"}) {
      for (const auto& [name, value] : TextPairs{{"PLATFORM", "linux/" + options.architecture},
                                                 {"OS", "linux"},
                                                 {"OSVERSION", ""},
                                                 {"ARCH", options.architecture},
                                                 {"VARIANT", ""}})
        globals[side + name] = given(side + name).value_or(value);
    }
    for (const Instruction& instruction : file.instructions)
      at_line(file.name, instruction.line, [&] { add(instruction); });
    if (stages.empty()) fail("{}: it has no FROM", file.name);
    const std::string& name = stages[target()].name;
    globals.try_emplace("TARGETSTAGE", name.empty() ? "default" : name);
  }

  [[nodiscard]] std::optional<std::string> given(const std::string& name) const {
    const auto found = options_.arguments.find(name);
    return found == options_.arguments.end() ? std::nullopt : std::optional(found->second);
  }

  // A value given for the build comes first, then the default, then the global one.
  void declare_arguments(const Instruction& instruction, Variables& variables) {
    Options(instruction).finish();
    for (const std::string& word : split_words(instruction.arguments, file_.escape)) {
      const size_t equals = word.find('=');
      const std::string name = word.substr(0, equals);
      if (name.empty()) fail("a name in ARG is empty");
      std::optional<std::string> value = given(name);
      if (!value && equals != std::string::npos)
        value = expand_word(word.substr(equals + 1), variables, file_.escape);
      if (!value && globals.contains(name)) value = globals[name];
      if (!value) continue;
      spend_from(bytes_left, value->size());
      variables[name] = *value;
    }
  }

  [[nodiscard]] size_t target() const {
    if (options_.target.empty()) return stages.size() - 1;
    if (const std::optional<size_t> found = find_stage(options_.target, stages.size()))
      return *found;
    Strings names;
    for (const WrittenStage& stage : stages) {
      if (!stage.name.empty()) names.push_back(stage.name);
    }
    fail("{} has no stage named {}{}", file_.name, options_.target,
         names.empty() ? "" : "; it has " + first_few(names, 10));
  }

  [[nodiscard]] Origin base_of(size_t number) const {
    const WrittenStage& stage = stages[number];
    Options options(*stage.from);
    check_platform(expand_word(options.take("platform").value_or(""), globals, file_.escape));
    options.finish();
    const std::string name = expand_word(stage.base, globals, file_.escape);
    if (name.empty()) fail("the image's name {} is empty", stage.base);
    if (const std::optional<size_t> found = find_stage(name, number)) return *found;
    return image_named(name);
  }

  [[nodiscard]] Origin origin_named(const std::string& name) const {
    if (name.find('$') != std::string::npos)
      fail("from={0} cannot have a variable; add a stage FROM {0} AS NAME, and name that", name);
    if (const std::optional<size_t> number = parse_number<size_t>(name)) {
      if (*number >= stages.size()) fail("there is no stage {}", name);
      return *number;
    }
    if (const std::optional<size_t> found = find_stage(name, stages.size())) return *found;
    return image_named(name);
  }

  Variables globals;
  std::vector<WrittenStage> stages;
  size_t bytes_left = kMaxRecipeBytes;

 private:
  void add(const Instruction& instruction) {
    if (instruction.keyword == "FROM") return add_stage(instruction);
    if (!stages.empty()) {
      stages.back().body = {stages.back().from + 1, &instruction + 1};
    } else if (instruction.keyword == "ARG") {
      declare_arguments(instruction, globals);
    } else {
      fail("{} cannot come before the first FROM", instruction.keyword);
    }
  }

  void add_stage(const Instruction& from) {
    const Strings words = split_fields(from.arguments);
    if (words.size() != 1 && (words.size() != 3 || lower_case(words[1]) != "as"))
      fail("write FROM IMAGE, or FROM IMAGE AS NAME");
    const std::string name = words.size() == 3 ? lower_case(words[2]) : "";
    if (name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") != std::string::npos ||
        name.find_first_of("0123456789-_.") == 0)
      fail("a stage's name starts with a letter, and has only letters, digits, -, _ and .");
    if (stages.size() == kMaxStages) fail("a Dockerfile can have at most {} stages", kMaxStages);
    stages.push_back({&from, name, words.front()});
  }

  // The last one of that name before the stage `end`.
  [[nodiscard]] std::optional<size_t> find_stage(const std::string& name, size_t end) const {
    const std::string lower = lower_case(name);
    while (end-- > 0) {
      if (stages[end].name == lower) return end;
    }
    return std::nullopt;
  }

  static std::string image_named(const std::string& name) {
    return name == "scratch" ? "" : policy::ImageName(name).text();
  }

  void check_platform(const std::string& platform) const {
    const std::string own = "linux/" + options_.architecture;
    const std::string alias = options_.architecture == "amd64" ? "x86_64" : "aarch64";
    for (const std::string& each :
         {own, own + "/v8", "linux/" + alias, options_.architecture, alias, std::string("linux")}) {
      if (platform.empty() || lower_case(platform) == each) return;
    }
    fail("FROM --platform={} is not supported; this machine is {}", platform, own);
  }

  const Dockerfile& file_;
  const RecipeOptions& options_;
};

// An Error whose message has its line already, as it comes from a stage that another one needs.
struct LocatedError {
  Error error;
};

// NOLINTBEGIN(misc-no-recursion)
class RecipeMaker {
 public:
  RecipeMaker(const Dockerfile& file, const RecipeOptions& options)
      : file_(file), options_(options), outline_(file, options) {}

  Recipe make() {
    try {
      add(outline_.target());
    } catch (const LocatedError& located) {
      throw Error(located.error);
    }
    note_unused_arguments();
    return std::move(recipe_);
  }

 private:
  void on_line(size_t line, const std::function<void()>& action) const {
    try {
      at_line(file_.name, line, action);
    } catch (const Error& error) {
      throw LocatedError{error};  // NOLINT(hicpp-exception-baseclass)
    }
  }

  // Adds the stage after all that it needs, and returns its index in the recipe.
  size_t add(const Origin& origin) {
    if (const auto known = indexes_.find(origin); known != indexes_.end()) return known->second;
    if (!started_.insert(origin).second) fail("the stages need each other in a circle");
    Stage stage;
    Variables variables;
    if (const std::string* image = std::get_if<std::string>(&origin)) {
      stage = {.name = *image, .image = *image, .configuration = options_.configuration_of(*image)};
      for (const std::string& each : stage.configuration["config"].texts("Env")) {
        const size_t equals = each.find('=');
        if (equals != std::string::npos)
          variables[each.substr(0, equals)] = each.substr(equals + 1);
      }
    } else {
      variables = interpret_stage(std::get<size_t>(origin), stage);
    }
    spend_from(outline_.bytes_left, stage.configuration.dump().size());
    for (const auto& [name, value] : variables)
      spend_from(outline_.bytes_left, name.size() + value.size());
    recipe_.stages.push_back(std::move(stage));
    variables_.push_back(std::move(variables));
    return indexes_[origin] = recipe_.stages.size() - 1;
  }

  Variables interpret_stage(size_t number, Stage& stage) {
    const WrittenStage& written = outline_.stages[number];
    stage.name = written.name.empty() ? std::to_string(number) : written.name;
    Scope scope{options_, file_.escape, outline_.bytes_left, recipe_.notices,
                [this](const std::string& name) { return add(outline_.origin_named(name)); }};
    on_line(written.from->line, [&] { start_stage(number, stage, scope); });
    for (const Instruction& instruction : written.body)
      on_line(instruction.line, [&] { interpret(instruction, stage, scope); });
    Fields settings = scope.settings.members();
    std::erase_if(settings, [](const auto& member) { return member.second.is_null(); });
    stage.configuration.set("config", std::move(settings));
    return std::move(scope.variables);
  }

  void start_stage(size_t number, Stage& stage, Scope& scope) {
    const size_t parent = add(outline_.base_of(number));
    stage.parent = parent;
    stage.configuration = recipe_.stages[parent].configuration;
    scope.settings = stage.configuration["config"];
    scope.variables = variables_[parent];
    if (!scope.variables.contains("PATH")) set_variable(scope, "PATH", kDefaultPath);
    const Strings triggers = scope.settings.texts("OnBuild");
    scope.settings.set("OnBuild", {});
    for (const std::string& text : triggers) {
      scope.spend(text.size());
      try {
        Instruction trigger = parse_trigger(text);
        trigger.line = outline_.stages[number].from->line;
        interpret(trigger, stage, scope);
      } catch (const Error& error) {
        fail("in the base's ONBUILD {}: {}", split_first(text).first, error.what());
      }
    }
  }

  void interpret(const Instruction& instruction, Stage& stage, Scope& scope) {
    const std::string& keyword = instruction.keyword;
    const auto add_step = [&](decltype(Step::action) action) {
      stage.steps.push_back({instruction.line, instruction.text, std::move(action)});
    };
    if (keyword == "RUN") {
      add_step(interpret_run(instruction, scope));
    } else if (keyword == "COPY" || keyword == "ADD") {
      add_step(interpret_copy(instruction, scope));
    } else if (keyword == "WORKDIR") {
      Options(instruction).finish();
      const std::string path = scope.absolute(scope.expand(instruction.arguments));
      scope.settings.set("WorkingDir", path);
      add_step(MakeDirectory{path, scope.settings.text("User", "")});
      scope.spend(scope.settings.text("User", "").size());
    } else if (keyword == "ARG") {
      outline_.declare_arguments(instruction, scope.variables);
    } else if (keyword == "MAINTAINER") {
      Options(instruction).finish();
      stage.configuration.set("author", instruction.arguments);
    } else {
      apply_setting(instruction, scope);
    }
  }

  void note_unused_arguments() {
    std::set<std::string> declared;
    for (const Instruction& instruction : file_.instructions) {
      if (instruction.keyword != "ARG") continue;
      for (const std::string& word : split_words(instruction.arguments, file_.escape))
        declared.insert(word.substr(0, word.find('=')));
    }
    for (const auto& [name, value] : options_.arguments) {
      const auto has_it = [&name = name](const Variables& each) { return each.contains(name); };
      if (!declared.contains(name) && !is_proxy_argument(name) && !has_it(outline_.globals) &&
          std::ranges::none_of(variables_, has_it))
        recipe_.notices.push_back(fmt::format("warning: {} has no ARG {}", file_.name, name));
    }
  }

  const Dockerfile& file_;
  const RecipeOptions& options_;
  Outline outline_;
  Recipe recipe_;
  std::vector<Variables> variables_;  // at the end of each of the recipe's stages
  std::map<Origin, size_t> indexes_;
  std::set<Origin> started_;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

Strings images_needed(const Dockerfile& file, const RecipeOptions& options) {
  const Outline outline(file, options);
  Strings images;
  std::set<Origin> seen;
  for (std::vector<Origin> waiting = {outline.target()}; !waiting.empty();) {
    const Origin origin = std::move(waiting.back());
    waiting.pop_back();
    if (!seen.insert(origin).second) continue;
    if (const std::string* image = std::get_if<std::string>(&origin)) {
      if (!image->empty()) images.push_back(*image);
      continue;
    }
    const size_t number = std::get<size_t>(origin);
    const WrittenStage& stage = outline.stages[number];
    for (const Instruction& instruction : stage.body) {
      for (const std::string& name : origins_of(instruction))
        waiting.push_back(
            at_line(file.name, instruction.line, [&] { return outline.origin_named(name); }));
    }
    waiting.push_back(
        at_line(file.name, stage.from->line, [&] { return outline.base_of(number); }));
  }
  return images;
}

Recipe make_recipe(const Dockerfile& file, const RecipeOptions& options) {
  return RecipeMaker(file, options).make();
}

}  // namespace cordon::dockerfile
