#include "serve/templates/templates.h"

#include <algorithm>

#include "base/hash.h"
#include "base/wall_clock.h"
#include "policy/units.h"
#include "serve/templates/replies.h"

namespace cordon::serve {
namespace {

using BuildStatus = BuildRecord::Status;

// Its policy is that of each template that starts from an image.
constexpr const char* kBaseTemplate = "base";
constexpr size_t kMaxTemplateBody = 1 << 20;
constexpr size_t kMaxUnfinishedBuilds = 100;
constexpr std::chrono::hours kMaxWaitForStart(2);

// The Python SDK parses a build's id as a UUID.
std::string new_build_id() {
  const std::string hex = random_hex(15);
  return fmt::format("{}-{}-4{}-8{}-{}", hex.substr(0, 8), hex.substr(8, 4), hex.substr(12, 3),
                     hex.substr(15, 3), hex.substr(18));
}

std::vector<std::string> path_after_version(const Exchange& exchange) {
  std::vector<std::string> path;
  for (const std::string_view part : split(exchange.path(), '/'))
    path.push_back(policy::unescape_url(part));
  if (!path.empty() && (path.front() == "v2" || path.front() == "v3")) path.erase(path.begin());
  return path;
}

std::vector<std::string> tags_in(const Json& body) {
  std::set<std::string> seen;
  std::vector<std::string> tags;
  for (const std::string& each : body.texts("tags")) {
    if (seen.insert(checked_tag(each)).second) tags.push_back(checked_tag(each));
  }
  return tags;
}

const Caller::Template* find_server_template(const Caller& caller, const std::string& name) {
  const auto found = std::ranges::find(caller.templates(), name, &Caller::Template::name);
  return found == caller.templates().end() ? nullptr : &*found;
}

bool is_abandoned(const BuildRecord& build) {
  return build.status == BuildStatus::waiting &&
         wall_clock_now() - build.created_at > std::chrono::nanoseconds(kMaxWaitForStart).count();
}

void check_resources(const protocol::PolicyResources& most, const BuildRecord& build) {
  if (most.memory != 0 && build.memory > most.memory) {
    refuse(400, "memoryMB is {}, and the server's --memory allows {}; ask for no more than that",
           build.memory >> 20U, most.memory >> 20U);
  }
  // A count is whole, so the least must be possible under --cpus 0.5 too.
  if (most.cpus != 0 && build.cpus >= most.cpus + 1000) {
    refuse(400, "cpuCount is {}, and the server's --cpus allows {}; ask for no more than that",
           build.cpus / 1000, policy::format_cpus(most.cpus));
  }
}

}  // namespace

std::shared_ptr<Instance> Templates::create_sandbox(const Caller& caller, InstanceRecord record,
                                                    Fleet::Seconds timeout) {
  const TemplateReference reference(record.requested_template);
  const bool is_built = catalog_.find(caller, reference.name) &&
                        !fleet_.find_snapshot(caller, record.requested_template);
  const TemplateCatalog::Lease build = is_built ? catalog_.lease(caller, reference) : nullptr;
  if (!build) return fleet_.create(caller, std::move(record), timeout);
  record.template_name = build->server_template;
  record.built = build->built();
  std::shared_ptr<Instance> instance = fleet_.create(caller, std::move(record), timeout);
  catalog_.count_spawn(caller, reference);
  return instance;
}

Json Templates::request_build(const Caller& caller, const Json& body) {
  const TemplateReference reference(body.text("name", body.text("alias", "").c_str()));
  reference.check();
  if (fleet_.find_snapshot(caller, reference.name))
    refuse(409, "{} is the name of a snapshot; delete that, or choose another", reference.name);
  BuildRecord build{.id = new_build_id(),
                    .created_at = wall_clock_now(),
                    .tags = tags_in(body),
                    .memory = static_cast<uint64_t>(body.number("memoryMB", 128, INT32_MAX, 0))
                              << 20U,
                    .cpus = static_cast<uint64_t>(body.number("cpuCount", 1, 4096, 0)) * 1000};
  if ((reference.tag || build.tags.empty()) &&
      std::ranges::count(build.tags, reference.tag_or_default()) == 0)
    build.tags.insert(build.tags.begin(), reference.tag_or_default());

  size_t unfinished = 0;
  for (const TemplateRecord& record : catalog_.all(caller)) {
    unfinished += std::ranges::count_if(record.builds, [](const BuildRecord& each) {
      return !each.is_finished() && !is_abandoned(each);
    });
  }
  if (unfinished >= kMaxUnfinishedBuilds)
    refuse(429, "a key may have {} unfinished builds; wait for some, or delete their templates",
           kMaxUnfinishedBuilds);
  return describe_requested_build(
      catalog_.create_or_update(caller, reference.name, [&](TemplateRecord& record) {
        for (BuildRecord& each : record.builds) {
          if (is_abandoned(each)) each.fail("the build was never started");
        }
        record.builds.push_back(build);
        ++record.build_count;
      }));
}

// A build cannot be started twice, so one that is refused here has failed.
void Templates::start_build(const Caller& caller, const TemplateRecord& record,
                            const std::string& id, const Json& body) {
  const auto change_waiting = [&](const std::function<void(BuildRecord&)>& change) {
    catalog_.update(record.id, [&](TemplateRecord& stored) {
      if (stored.build(id).status != BuildStatus::waiting)
        refuse(409, "the build {} has been started already", id);
      change(stored.build(id));
    });
  };
  BuildRecord build = record.build(id);
  TemplateBuilds::Order order;
  try {
    order = prepare_build(caller, BuildSpecification(body), build);
  } catch (const Error& error) {
    change_waiting([&](BuildRecord& stored) { stored.fail(error.what()); });
    throw;
  }
  order.request.template_id = record.id;
  build.status = BuildStatus::building;
  change_waiting([&](BuildRecord& stored) { stored = build; });
  builds_.start(std::move(order));
}

// A template that is built on another has the same policy, and by default the same commands.
TemplateBuilds::Order Templates::prepare_build(const Caller& caller, BuildSpecification asked,
                                               BuildRecord& build) {
  const TemplateCatalog::Lease parent =
      asked.parent.empty() ? nullptr : catalog_.lease(caller, TemplateReference(asked.parent));
  build.server_template = asked.parent.empty() ? kBaseTemplate : asked.parent;
  if (parent) build.server_template = parent->server_template;
  const Caller::Template* kind = find_server_template(caller, build.server_template);
  if (kind == nullptr) refuse(404, "there is no template {} to start from", asked.parent);
  const protocol::PolicyResources most = fork_server_.ask(fork_request::Resources{kind->policy});
  check_resources(most, build);

  const bool inherits = parent && asked.start_command.empty() && asked.ready_command.empty();
  build.start_command = inherits ? parent->start_command : asked.start_command;
  build.ready_command = inherits ? parent->ready_command : asked.ready_command;
  const bool makes_image =
      !asked.image.empty() || !asked.steps.empty() || (parent && !parent->image.empty());
  if (makes_image) build.image = catalog_.image_named(build.id);
  if (!asked.image.empty()) {
    build.pulled_base = catalog_.image_named(
        "base-" + sha256_hex(encoded(std::vector{caller.name(), asked.image})).substr(0, 32));
  }
  return {{.policy = kind->policy,
           .server = settings_.name,
           .owner = caller.name(),
           .result = build.built(),
           .base = {asked.image, parent ? parent->image : "", build.pulled_base, asked.login},
           .steps = std::move(asked.steps),
           .skips_cache = asked.skips_cache,
           .max_unpacked = settings_.max_upload},
          parent,
          caller.restrictions_digest()};
}

// A program builds what does not exist, so a template whose builds have all failed does not.
Json Templates::find_alias(const Caller& caller, const std::string& alias) const {
  const TemplateReference reference(alias);
  if (const std::optional<TemplateRecord> record = catalog_.find(caller, reference.name);
      record &&
      (reference.tag ? record->find_ready(*reference.tag) != nullptr : !record->tags.empty()))
    return Fields{{"templateID", record->id}, {"public", false}};
  if (const std::shared_ptr<Instance> snapshot = fleet_.find_snapshot(caller, alias))
    return Fields{{"templateID", snapshot->record()->id}, {"public", false}};
  if (find_server_template(caller, alias) == nullptr)
    refuse(404, "the template {} was not found", alias);
  return Fields{{"templateID", alias}, {"public", true}};
}

Json Templates::assign_tags(const Caller& caller, const Json& body) {
  const TemplateReference target(body.text("target"));
  target.check();
  const std::vector<std::string> tags = tags_in(body);
  if (tags.empty()) refuse(400, "give at least one tag");
  std::string id;
  catalog_.update(catalog_.get(caller, target.name).id, [&](TemplateRecord& record) {
    id = record.ready(target.tag_or_default()).id;
    for (const std::string& tag : tags) record.assign(tag, id);
  });
  return Fields{{"buildID", id}, {"tags", tags}};
}

void Templates::remove_tags(const Caller& caller, const Json& body) {
  const std::vector<std::string> tags = tags_in(body);
  if (std::ranges::count(tags, kDefaultTag) > 0)
    refuse(400, "the tag {} cannot be removed; delete the template", kDefaultTag);
  catalog_.update(catalog_.get(caller, body.text("name")).id, [&](TemplateRecord& record) {
    std::erase_if(record.tags, [&](const TemplateRecord::Tag& tag) {
      return std::ranges::count(tags, tag.name) > 0;
    });
  });
}

bool Templates::route_upload(Exchange& exchange, const Admit& admit) {
  if (!exchange.is("PUT", "/templates/*/files/*")) return false;
  const Path path = path_after_version(exchange);
  uploads_.receive(exchange, path.at(1), path.at(3), admit);
  return true;
}

bool Templates::route_by_name(Exchange& exchange, const Caller& caller) {
  if (exchange.is("POST", "/v3/templates") || exchange.is("POST", "/v2/templates")) {
    exchange.reply(202, request_build(caller, exchange.read_json()));
  } else if (exchange.is("GET", "/templates") || exchange.is("GET", "/v2/templates")) {
    Json::List all;
    for (const TemplateRecord& each : catalog_.all(caller))
      all.push_back(describe_listed_template(each));
    exchange.reply(200, all);
  } else if (exchange.is("GET", "/templates/aliases/*")) {
    exchange.reply(200, find_alias(caller, exchange.part()));
  } else if (exchange.is("POST", "/templates/tags")) {
    exchange.reply(201, assign_tags(caller, exchange.read_json()));
  } else if (exchange.is("DELETE", "/templates/tags")) {
    remove_tags(caller, exchange.read_json());
    exchange.reply(204);
  } else {
    return false;
  }
  return true;
}

// `path` is "templates", a template's id or name, and what follows.
bool Templates::route_by_id(Exchange& exchange, const Caller& caller, const Path& path) {
  // The same route deletes snapshots.
  const bool deletes = exchange.is("DELETE", "/templates/*");
  if (deletes && (fleet_.find_snapshot(caller, path[1]) || !catalog_.find(caller, path[1])))
    return false;
  const TemplateRecord record = catalog_.get(caller, path[1]);
  const auto log = [&] { return builds_.log_of(record.id, record.build(path[3]).id); };
  if (deletes) {
    builds_.cancel(record.id);
    catalog_.remove(record.id);
    exchange.reply(204);
  } else if (exchange.is("GET", "/templates/*")) {
    exchange.reply(200, describe_template_with_builds(record));
  } else if (exchange.is("GET", "/templates/*/tags")) {
    exchange.reply(200, describe_tags(record));
  } else if (exchange.is("GET", "/templates/*/files/*")) {
    exchange.reply(201, uploads_.describe(exchange, record, path[3]));
  } else if (exchange.is("POST", "/v2/templates/*/builds/*")) {
    start_build(caller, record, path[3], exchange.read_json());
    exchange.reply(202);
  } else if (exchange.is("GET", "/templates/*/builds/*/status")) {
    exchange.reply(200, describe_build_status(exchange, record, record.build(path[3]), log()));
  } else if (exchange.is("GET", "/templates/*/builds/*/logs")) {
    exchange.reply(200, describe_build_log(exchange, log()));
  } else if (exchange.method() == "PATCH" && path.size() == 2) {
    if (exchange.read_json().flag("public"))
      refuse(400, "a key's templates cannot be public; the server's --template offers one to all");
    exchange.reply(200, Fields{{"names", Json::List{record.name}}});
  } else {
    return false;
  }
  return true;
}

bool Templates::route(Exchange& exchange, const Caller& caller) {
  const Path path = path_after_version(exchange);
  if (path.empty() || path.front() != "templates") return false;
  exchange.limit_body(kMaxTemplateBody);
  return route_by_name(exchange, caller) ||
         (path.size() > 1 && route_by_id(exchange, caller, path));
}

}  // namespace cordon::serve
