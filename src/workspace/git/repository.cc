#include "workspace/git/repository.h"

#include "base/text.h"
#include "workspace/bases.h"
#include "workspace/git/history.h"
#include "workspace/git/reftable.h"
#include "workspace/git/tree_merge.h"

namespace cordon::workspace {

Repository::Repository(Versions& versions, std::string common_directory,
                       const std::vector<Change>& changes)
    : versions_(versions),
      common_(std::move(common_directory)),
      changes_(changes),
      format_(git_format_of(versions.host(), common_)),
      recorded_bases_(load_ref_baseline(versions.tree().storage())) {
  format_.is_reftable &= versions.staged().stamp(join(common_, kTableList)).is_file();
}

ScratchRepository& Repository::git() {
  if (git_) return *git_;
  auto git =
      std::make_unique<ScratchRepository>(versions_.git_place(), GitFormat{format_.hash_bytes});
  git->borrow(join(versions_.tree().host_path(), common_));
  git->add_objects(changes_, versions_.staged(), common_);
  if (common_.empty() || base_name(common_) == ".git") {
    TreeReader work_tree(versions_.workspace().host());
    use_attributes_of(*git, work_tree, std::string(parent_of(common_)));
  }
  return *(git_ = std::move(git));
}

void Repository::keep_history(const std::string& tip, const std::vector<std::string>& known) {
  Argv command = {"rev-list", "--objects", "--no-object-names", "--missing=allow-any", tip};
  for (const std::string& id : known) command.push_back("^" + id);
  const std::string listing = git().run(command);
  for (const std::string_view id : split(listing, '\n')) results_.emplace(id);
}

void Repository::add_new_objects(std::vector<Change>& changes) const {
  if (git_) git_->add_new_objects(results_, versions_.host(), common_, changes);
}

Refs Repository::read(const GitFileReader& reader) {
  if (!format_.is_reftable) return Refs(reader);
  if (!tables_) {
    tables_ = std::make_unique<ScratchRepository>(versions_.git_place(), format_);
    tables_->borrow(join(versions_.tree().host_path(), common_));
    tables_->add_objects(changes_, versions_.staged(), common_);
  }
  return read_reftable(*tables_, reader);
}

const Refs& Repository::own(const std::string& directory) {
  if (!own_.contains(directory))
    own_.emplace(directory, read(git_files_in(versions_.staged(), directory)));
  return own_.at(directory);
}

const Refs& Repository::host(const std::string& directory) {
  if (!host_.contains(directory))
    host_.emplace(directory, read(git_files_in(versions_.host(), directory)));
  return host_.at(directory);
}

const std::optional<Refs>& Repository::base(const std::string& directory) {
  const auto [known, is_new] = base_.try_emplace(directory);
  if (!is_new) return known->second;
  const auto reader = [this, directory](const std::string& name, size_t limit) {
    const std::string path = join(directory, name);
    std::optional<std::string> text = read_base(versions_, path, limit);
    const ManifestEntry entry = versions_.tree().manifest().at(path);
    lacks_base_ |= !text && (entry.base.is_file() || entry.has(ManifestEntry::changed_during_run));
    return text;
  };
  lacks_base_ = false;
  try {
    Refs refs = read(reader);
    if (!lacks_base_) known->second.emplace(std::move(refs));
  } catch (const GitFailure&) {
    if (!lacks_base_) throw;
  }
  return known->second;
}

// A sync gives a branch the host's commit as its base, even if it leaves a merge to the sandbox.
std::optional<std::string> Repository::base_of(const std::string& directory,
                                               const std::string& name) {
  std::optional<std::string> value = stored_base_of(directory, name);
  if (!value) return value;
  const auto earlier = recorded_bases_.find(key_of_base_before_merge(directory, name, *value));
  const bool is_unconcluded =
      earlier != recorded_bases_.end() &&
      is_object_id(own(directory).value_of(name).value_or("")) &&
      !is_ancestor(git(), *value, own(directory).value_of(name).value_or(""));
  return is_unconcluded ? earlier->second.base : value;
}

std::string Repository::own_commit(const std::string& directory) {
  const std::string head = own(directory).value_of("HEAD").value_or("");
  return head.starts_with("ref: ") ? own(common_).value_of(head.substr(5)).value_or("") : head;
}

std::string Repository::host_commit(const std::string& directory) {
  const std::string head = host(directory).value_of("HEAD").value_or("");
  return head.starts_with("ref: ") ? host(common_).value_of(head.substr(5)).value_or("") : head;
}

std::optional<std::string> Repository::base_commit(const std::string& directory) {
  const std::optional<std::string> head = base_of(directory, "HEAD");
  return head && head->starts_with("ref: ") ? base_of(common_, head->substr(5)) : head;
}

std::optional<std::string> Repository::unconcluded_merge(const std::string& directory) {
  std::optional<std::string> stored = stored_base_of(directory, "HEAD");
  if (stored && stored->starts_with("ref: ")) stored = stored_base_of(common_, stored->substr(5));
  return stored != base_commit(directory) ? stored : std::nullopt;
}

std::optional<std::string> Repository::stored_base_of(const std::string& directory,
                                                      const std::string& name) {
  auto record = recorded_bases_.find(join(directory, name));
  if (record == recorded_bases_.end() && name == "HEAD")
    record = recorded_bases_.find(join(directory, "HEAD^{}"));
  if (record != recorded_bases_.end()) {
    const std::string& value = record->second.base;
    if (record->second.changed_during_run) return std::nullopt;
    return value.substr(0, value.find('\n'));
  }
  const std::optional<Refs>& refs = base(directory);
  if (!refs)
    return recorded_bases_.contains(join(directory, kPackedRefs)) ? std::optional("")
                                                                  : std::nullopt;
  lacks_base_ = false;
  std::optional<std::string> value = refs->value_of(name);
  return lacks_base_ ? std::nullopt : value;
}

std::optional<std::string> Repository::base_stashes() {
  const std::optional<Refs>& refs = base(common_);
  lacks_base_ = !refs;
  std::string log = refs ? refs->stashes() : "";
  return lacks_base_ ? std::nullopt : std::optional(std::move(log));
}

std::vector<std::string> Repository::checkouts() {
  std::vector<std::string> directories = {common_};
  const std::string linked = join(common_, "worktrees");
  for (const DirectoryEntry& entry : versions_.host().list(linked))
    directories.push_back(join(linked, entry.name));
  // A bare repository has a HEAD too.
  std::erase_if(directories, [this](const std::string& directory) {
    return !versions_.host().stamp(join(directory, "HEAD")).is_file() ||
           (base_name(directory) != ".git" &&
            !versions_.host().stamp(join(directory, "index")).is_file());
  });
  return directories;
}

}  // namespace cordon::workspace
