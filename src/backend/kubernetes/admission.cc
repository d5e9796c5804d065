#include "backend/kubernetes/admission.h"

#include <set>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

namespace cordon::backend::kubernetes {
namespace {

void add_names(const Json& owner, const char* list, std::set<std::string>& names) {
  for (const Json& each : owner[list].items()) {
    // An entry of envFrom has its name one level down.
    const Json* named = each.find("secretRef");
    if (named == nullptr) named = each.find("configMapRef");
    names.insert((named != nullptr ? *named : each).text("name", list));
  }
}

std::set<std::string> parts_of(const std::string& pod) {
  const Json spec = Json::parse(pod, SIZE_MAX).at("spec");
  std::set<std::string> names;
  for (const char* list : {"containers", "initContainers", "volumes"}) add_names(spec, list, names);
  for (const Json& container : spec.at("containers").items()) {
    for (const char* list : {"env", "envFrom"}) add_names(container, list, names);
  }
  for (const char* shared : {"hostNetwork", "hostPID", "hostIPC", "shareProcessNamespace"}) {
    if (spec.flag(shared))
      fail("the cluster sets {} on the Pod, which no sandbox may have", shared);
  }
  return names;
}

}  // namespace

void check_admitted(const std::string& asked, const std::string& admitted,
                    const std::string& accepted) {
  std::set<std::string> added;
  try {
    added = parts_of(admitted);
    for (const std::string& name : parts_of(asked)) added.erase(name);
  } catch (const JsonError& error) {
    fail("cannot read the Pod that the cluster made: {}", error.what());
  }
  const std::string all = join_strings({added.begin(), added.end()}, ",");
  for (const std::string_view name : split(accepted, ',')) added.erase(std::string(name));
  if (added.empty()) return;
  fail(
      "the cluster adds to the Pod items that may grant access, so no file was sent; use a "
      "namespace where it does not, or accept that with --backend-option injected={}",
      all);
}

}  // namespace cordon::backend::kubernetes
