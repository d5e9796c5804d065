// Checks what a cluster's admission webhooks added to a Pod, such as a cloud token, a sidecar or a
// proxy password.
#pragma once

#include <string>

namespace cordon::backend::kubernetes {

// Both Pods are JSON. Throws if `admitted` shares a namespace with the host or between containers,
// or has a container, volume or variable that `asked` lacks and the comma-separated list `accepted`
// does not name.
void check_admitted(const std::string& asked, const std::string& admitted,
                    const std::string& accepted);

}  // namespace cordon::backend::kubernetes
