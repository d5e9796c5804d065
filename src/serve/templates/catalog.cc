#include "serve/templates/catalog.h"

#include <algorithm>

#include "base/record.h"
#include "base/text.h"
#include "base/wall_clock.h"
#include "image/store.h"
#include "sys/tree.h"

namespace cordon::serve {
namespace {

constexpr const char* kTemplateRecordFile = "record";

}  // namespace

// A directory without a record is from a removal or a creation that was cut short. While a record
// cannot be read, nothing says which images it needs, so none is taken for a leftover.
TemplateCatalog::TemplateCatalog(const protocol::ServiceSettings& settings,
                                 const client::ForkServer& fork_server, workspace::Notify notify)
    : settings_(settings),
      fork_server_(fork_server),
      notify_(std::move(notify)),
      path_(join(join(fork_server.state().path(), protocol::kTemplatesDirectory), settings.name)) {
  const Fd directory = try_open(kCurrentDirectory, path_, kOpenDirectory);
  if (!directory) return;
  bool knows_all = true;
  for (const DirectoryEntry& entry : list_directory(directory)) {
    try {
      if (const std::string file = join(entry.name, kTemplateRecordFile);
          stat_entry(directory, file))
        records_[entry.name] =
            decode_record<TemplateRecord>(read_file(directory, file), "its record");
      else
        remove_tree(directory, entry.name);
    } catch (const Error& error) {
      knows_all = false;
      notify_(fmt::format("warning: the template {} is not served: {}", entry.name, error.what()));
    }
  }
  const std::string_view prefix = protocol::kTemplateImagePrefix;
  for (const image::StoredImage& image : image::ImageStore(fork_server.state().path()).list()) {
    for (const std::string& name : image.names) {
      if (knows_all && name.starts_with(std::string(prefix) + image_named("")))
        released_.insert(name.substr(prefix.size(), name.rfind(':') - prefix.size()));
    }
  }
}

const TemplateRecord* TemplateCatalog::lookup(const Caller& caller, const std::string& name) const {
  for (const auto& [id, record] : records_) {
    if (caller.owns(record) && (id == name || record.name == name)) return &record;
  }
  return nullptr;
}

std::optional<TemplateRecord> TemplateCatalog::find(const Caller& caller,
                                                    const std::string& id_or_name) const {
  const std::lock_guard lock(mutex_);
  const TemplateRecord* record = lookup(caller, lower_case(id_or_name));
  return record != nullptr ? std::optional(*record) : std::nullopt;
}

TemplateRecord TemplateCatalog::get(const Caller& caller, const std::string& id_or_name) const {
  std::optional<TemplateRecord> record = find(caller, id_or_name);
  if (!record) refuse(404, "the template {} was not found", id_or_name);
  return std::move(*record);
}

std::optional<TemplateRecord> TemplateCatalog::find_without_key(const std::string& id) const {
  const std::lock_guard lock(mutex_);
  const auto found = records_.find(id);
  return found != records_.end() ? std::optional(found->second) : std::nullopt;
}

std::vector<TemplateRecord> TemplateCatalog::of_all_keys() const {
  std::vector<TemplateRecord> all;
  const std::lock_guard lock(mutex_);
  all.reserve(records_.size());
  for (const auto& [id, record] : records_) all.push_back(record);
  return all;
}

std::vector<TemplateRecord> TemplateCatalog::all(const Caller& caller) const {
  std::vector<TemplateRecord> own = of_all_keys();
  std::erase_if(own, [&](const TemplateRecord& record) { return !caller.owns(record); });
  std::ranges::sort(own, {}, &TemplateRecord::created_at);
  return own;
}

TemplateCatalog::Lease TemplateCatalog::lease(const Caller& caller,
                                              const TemplateReference& reference) {
  const std::lock_guard lock(mutex_);
  const TemplateRecord* record = lookup(caller, reference.name);
  if (record == nullptr) return nullptr;
  // One of the server's templates is hidden only once the caller's own of that name is built.
  if (!reference.tag && record->find_ready(kDefaultTag) == nullptr &&
      std::ranges::count(caller.templates(), reference.name, &Caller::Template::name) > 0)
    return nullptr;
  Lease lease = std::make_shared<const BuildRecord>(record->ready(reference.tag_or_default()));
  std::erase_if(leases_, [](const auto& each) { return each.expired(); });
  leases_.push_back(lease);
  return lease;
}

void TemplateCatalog::count_spawn(const Caller& caller, const TemplateReference& reference) {
  const std::lock_guard lock(mutex_);
  const TemplateRecord* found = lookup(caller, reference.name);
  if (found == nullptr) return;
  TemplateRecord& record = records_.at(found->id);
  ++record.spawn_count;
  record.spawned_at = wall_clock_now();
  unsaved_.insert(record.id);
}

Fd TemplateCatalog::directory_of(const std::string& id) const {
  return open_file(kCurrentDirectory, join(path_, id), kOpenDirectory);
}

std::string TemplateCatalog::image_named(const std::string& name) const {
  return fmt::format("{}/{}", settings_.name, name);
}

// Each tag can keep an image, so each counts.
void TemplateCatalog::check_room(const TemplateRecord& record) const {
  const auto weight = [](const TemplateRecord& each) {
    return std::max<size_t>(each.claimed_tags().size(), 1);
  };
  const auto before = records_.find(record.id);
  if (before != records_.end() && weight(record) <= weight(before->second)) return;
  size_t count = weight(record);
  for (const auto& [id, other] : records_) {
    if (other.owner == record.owner && id != record.id) count += weight(other);
  }
  if (count > settings_.max_templates) {
    refuse(
        429,
        "a key may have {} templates and tags, which is the server's --max-templates; delete some",
        settings_.max_templates);
  }
}

void TemplateCatalog::release_images(const TemplateRecord& record) {
  released_.merge(record.images());
  retry_delay_ = {};
  next_removal_ = {};
}

// The caller must hold `mutex_`. A build's log is in a file named after its id.
TemplateRecord TemplateCatalog::store(TemplateRecord record) {
  check_room(record);
  const TemplateRecord unpruned = record;
  record.prune();
  make_directories(join(join(path_, record.id), protocol::kTemplateUploads), S_IRWXU);
  const Fd directory = directory_of(record.id);
  replace_file(directory, kTemplateRecordFile, encode_record(record));
  for (const BuildRecord& build : unpruned.builds) {
    if (std::ranges::count(record.builds, build.id, &BuildRecord::id) == 0)
      remove_file(directory, build.id);
  }
  if (record.images() != unpruned.images()) release_images(unpruned);
  return records_[record.id] = record;
}

TemplateRecord TemplateCatalog::create_or_update(const Caller& caller, const std::string& name,
                                                 const Change& change) {
  const std::lock_guard lock(mutex_);
  const TemplateRecord* present = lookup(caller, name);
  TemplateRecord record = present != nullptr ? *present
                                             : TemplateRecord{"t" + random_hex(10), caller.name(),
                                                              name, wall_clock_now()};
  change(record);
  return store(std::move(record));
}

TemplateRecord TemplateCatalog::update(const std::string& id, const Change& change) {
  const std::lock_guard lock(mutex_);
  const auto found = records_.find(id);
  if (found == records_.end()) refuse(404, "the template {} was not found", id);
  TemplateRecord record = found->second;
  change(record);
  return store(std::move(record));
}

void TemplateCatalog::remove(const std::string& id) {
  const std::lock_guard lock(mutex_);
  const auto found = records_.find(id);
  if (found == records_.end()) return;
  remove_file(directory_of(id), kTemplateRecordFile);
  release_images(found->second);
  records_.erase(found);
  remove_tree(kCurrentDirectory, join(path_, id));
}

// The fork server keeps an image that a sandbox is on, and nothing tells when that ends. So this
// tries again, less and less often.
void TemplateCatalog::remove_unwanted_images() {
  fork_request::RemoveTemplateImages request;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [id, record] : records_) {
      for (const std::string& image : record.images()) released_.erase(image);
    }
    std::set<std::string> leased;
    for (const auto& each : leases_) {
      if (const Lease lease = each.lock()) leased.insert(released_.extract(lease->image));
    }
    request.images.assign(released_.begin(), released_.end());
    released_ = std::move(leased);
    retry_delay_ = std::clamp<Clock::duration>(retry_delay_ * 3 / 2, std::chrono::seconds(1),
                                               std::chrono::minutes(1));
    next_removal_ = Clock::now() + retry_delay_;
  }
  std::vector<std::string> left = request.images;
  try {
    if (!left.empty()) left = fork_server_.ask(request);
  } catch (const Error& error) {
    notify_(fmt::format("warning: cannot remove a template's images: {}", error.what()));
  }
  const std::lock_guard lock(mutex_);
  released_.insert(left.begin(), left.end());
}

void TemplateCatalog::sweep() {
  const bool is_removing =
      removal_.valid() && removal_.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
  const std::lock_guard lock(mutex_);
  if (!is_removing && !released_.empty() && Clock::now() >= next_removal_)
    removal_ = std::async(std::launch::async, [this] { remove_unwanted_images(); });
  for (const std::string& id : std::exchange(unsaved_, {})) {
    try {
      if (records_.contains(id)) store(records_.at(id));
    } catch (const Error& error) {
      notify_(fmt::format("warning: cannot store the template {}: {}", id, error.what()));
    }
  }
}

}  // namespace cordon::serve
