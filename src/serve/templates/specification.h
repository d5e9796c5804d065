// Reads the request that starts a build.
#pragma once

#include "base/json.h"
#include "protocol/template_messages.h"

namespace cordon::serve {

struct BuildSpecification {
  // Throws 400.
  explicit BuildSpecification(const Json& body);

  std::string image;  // exactly one of these two is set
  std::string parent;
  std::string login;  // as in BuildTemplate::Base
  std::vector<protocol::TemplateStep> steps;
  bool skips_cache;
  std::string start_command;
  std::string ready_command;
};

}  // namespace cordon::serve
