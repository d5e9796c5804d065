// Templates, builds and their logs, as E2B's API describes them.
#pragma once

#include "serve/exchange.h"
#include "serve/templates/build_log.h"
#include "serve/templates/record.h"

namespace cordon::serve {

Json describe_requested_build(const TemplateRecord& record);
Json describe_listed_template(const TemplateRecord& record);
Json describe_template_with_builds(const TemplateRecord& record);
Json describe_tags(const TemplateRecord& record);
// These two select lines by the request's parameters.
Json describe_build_status(const Exchange& exchange, const TemplateRecord& record,
                           const BuildRecord& build, const BuildLogLines& log);
Json describe_build_log(const Exchange& exchange, BuildLogLines log);

}  // namespace cordon::serve
