// A cluster's webhooks may add to a Pod as it is made: a cloud's token, a sidecar, a proxy's
// password.
#pragma once

#include <string>

namespace cordon::kubernetes {

// Both Pods are JSON. Throws if the second has more that a workload could reach, unless `accepted`,
// a list with commas, names all of that.
void check_admitted(const std::string& asked, const std::string& admitted,
                    const std::string& accepted);

}  // namespace cordon::kubernetes
