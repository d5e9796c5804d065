#include "serve/templates/specification.h"

#include <algorithm>

#include "base/text.h"
#include "serve/templates/uploads.h"

namespace cordon::serve {
namespace {

// Each of these becomes an argument or a variable, which the kernel limits to 128 KiB.
std::string checked_step_text(std::string text) {
  if (text.size() > (100U << 10U) || text.find('\0') != std::string::npos)
    refuse(400, "a command or an argument holds a NUL, or is longer than 100 KiB");
  return text;
}

protocol::TemplateStep parse_template_step(const Json& written) {
  protocol::TemplateStep step{.type = written.text("type"), .skips_cache = written.flag("force")};
  for (const std::string& each : written.texts("args"))
    step.arguments.push_back(checked_step_text(each));
  std::ranges::transform(step.type, step.type.begin(),
                         [](unsigned char each) { return std::toupper(each); });
  if (step.type == "ADD") step.type = "COPY";
  if (step.type == "ARG") step.type = "ENV";
  const size_t count = step.arguments.size();
  const std::map<std::string, bool> fits = {{"COPY", count >= 2 && count <= 4},
                                            {"ENV", count >= 2 && count % 2 == 0},
                                            {"RUN", count == 1 || count == 2},
                                            {"USER", count == 1 || count == 2},
                                            {"WORKDIR", count == 1}};
  if (!fits.contains(step.type))
    refuse(400, "a step's type must be COPY, ENV, RUN, USER or WORKDIR");
  if (!fits.at(step.type))
    refuse(400, "a step {} cannot have {}", step.type, count_of(count, "argument"));
  if (step.type == "COPY") check_upload_name(step.upload = written.text("filesHash", ""));
  return step;
}

// Google's registries take a service account's key as a password. Amazon's need a call to its API.
std::string parse_registry_login(const Json& registry) {
  if (registry.is_null()) return "";
  const std::string type = registry.text("type");
  if (type == "registry")
    return gateway::to_base64(registry.text("username") + ":" + registry.text("password"));
  if (type == "gcp") return gateway::to_base64("_json_key:" + registry.text("serviceAccountJson"));
  refuse(400,
         "the server takes no AWS keys; give fromImage the username AWS, and as the password what "
         "`aws ecr get-login-password` prints");
}

}  // namespace

BuildSpecification::BuildSpecification(const Json& body)
    : image(body.text("fromImage", "")),
      parent(body.text("fromTemplate", "")),
      login(parse_registry_login(body["fromImageRegistry"])),
      skips_cache(body.flag("force")),
      start_command(checked_step_text(body.text("startCmd", ""))),
      ready_command(checked_step_text(body.text("readyCmd", ""))) {
  constexpr size_t kMaxSteps = 500;
  if (image.empty() == parent.empty()) refuse(400, "give one of fromImage and fromTemplate");
  if (body["steps"].items().size() > kMaxSteps)
    refuse(400, "a template may have {} steps at most", kMaxSteps);
  for (const Json& step : body["steps"].items()) steps.push_back(parse_template_step(step));
}

}  // namespace cordon::serve
