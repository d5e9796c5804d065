#include "serve/request_user.h"

#include "client/file_job.h"

namespace cordon::serve {

std::unique_ptr<client::LiveSandbox> RequestContext::reach() const {
  std::unique_ptr<client::LiveSandbox> live = fleet.reach(instance);
  live->act_as(user);
  return live;
}

std::string user_in(Exchange& exchange, const InstanceRecord& record) {
  constexpr std::string_view kBasic = "Basic ";
  std::string name = exchange.parameter("username");
  // The signature of a URL covers only its parameter.
  if (const std::string given = exchange.header("authorization");
      given.starts_with(kBasic) && !exchange.header("e2b-sandbox-id").empty()) {
    const std::optional<std::string> pair = gateway::from_base64(given.substr(kBasic.size()));
    if (!pair) refuse(400, "the user in the Authorization header is not base64");
    name = pair->substr(0, pair->find(':'));
  }
  if (name.size() > 256 || name.find('\0') != std::string::npos)
    refuse(400, "that is no user's name");
  return name == record.started.user ? "" : name;
}

// The sandbox's accounts may change at any time, so the guest is asked for each request.
InstanceRecord record_for_user(const RequestContext& context) {
  InstanceRecord record = context.record;
  std::optional<client::FileJob> job;
  try {
    job.emplace(context.reach(), std::vector<std::string>{"home", "/"}, context.exchange.tick());
  } catch (const client::StartRefused& error) {
    if (error.code() != EINVAL) throw;
    refuse(400,
           "cannot act as the user {}: {}. Leave the user out to be {}. Root needs a server with "
           "--sudo, and any other account also needs an image and subordinate ids",
           context.user, error.what(), record.started.user);
  }
  record.started.home = job->take().path;
  return record;
}

}  // namespace cordon::serve
