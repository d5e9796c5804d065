#include "workspace/records.h"

#include "base/record.h"

namespace cordon::workspace {
namespace {

struct StoredStamp {
  uint32_t mode = 0;
  uint64_t size = 0;
  uint64_t inode = 0;
  int64_t modified = 0;
  int64_t changed = 0;
  static auto fields(auto& self) {
    return std::tie(self.mode, self.size, self.inode, self.modified, self.changed);
  }

  static StoredStamp of(const Stamp& stamp) {
    return {stamp.mode, stamp.size, stamp.inode, stamp.modified, stamp.changed};
  }
  [[nodiscard]] Stamp stamp() const { return {mode, size, inode, modified, changed}; }
};

// Format 1's baseline, and the baseline of refs, are a sequence of entries up to the file's end.
struct StoredBaselineEntry {
  static constexpr uint8_t kVersion = 1;
  std::string path;
  StoredStamp base;
  std::string base_fingerprint;
  StoredStamp pristine;
  bool changed_during_run = false;
  bool hides_host = false;
  bool omitted = false;
  static auto fields(auto& self) {
    return std::tie(self.path, self.base, self.base_fingerprint, self.pristine,
                    self.changed_during_run, self.hides_host, self.omitted);
  }
};

struct StoredRefEntry {
  static constexpr uint8_t kVersion = 1;
  std::string path;
  std::string base;
  bool changed_during_run = false;
  static auto fields(auto& self) { return std::tie(self.path, self.base, self.changed_during_run); }
};

struct StoredHidden {
  static constexpr uint8_t kVersion = 1;
  PathSet paths;
  static auto fields(auto& self) { return std::tie(self.paths); }
};

struct StoredJournal {
  static constexpr uint8_t kVersion = 2;
  struct Ref {
    uint8_t root = 0;
    std::string directory;
    std::string name;
    std::string before;
    std::string after;
    std::string stashes_before;
    std::string stashes_after;
    static auto fields(auto& self) {
      return std::tie(self.root, self.directory, self.name, self.before, self.after,
                      self.stashes_before, self.stashes_after);
    }
  };
  struct Step {
    uint32_t root = 0;
    std::string path;
    StoredStamp old;
    bool has_new_version = false;
    bool is_permanent = false;
    bool undo_skips_if_edited = false;
    static auto fields(auto& self) {
      return std::tie(self.root, self.path, self.old, self.has_new_version, self.is_permanent,
                      self.undo_skips_if_edited);
    }
  };
  struct Mode {
    uint32_t root = 0;
    std::string path;
    uint32_t before = 0;
    uint32_t after = 0;
    static auto fields(auto& self) {
      return std::tie(self.root, self.path, self.before, self.after);
    }
  };
  struct Lock {
    uint32_t root = 0;
    std::string path;
    static auto fields(auto& self) { return std::tie(self.root, self.path); }
  };

  std::string id;
  std::string sandbox;
  std::string undoes;
  int64_t time = 0;
  std::vector<std::string> roots;
  std::vector<Step> steps;
  std::vector<Mode> modes;
  std::vector<Lock> locks;
  AddedIn<2, std::vector<Ref>> refs;
  AddedIn<2, std::string> summary;
  static auto fields(auto& self) {
    return std::tie(self.id, self.sandbox, self.undoes, self.time, self.roots, self.steps,
                    self.modes, self.locks, self.refs, self.summary);
  }
};

struct StoredSnapshots {
  static constexpr uint8_t kVersion = 1;
  struct Entry {
    std::string path;
    uint32_t mode = 0;
    std::string fingerprint;
    static auto fields(auto& self) { return std::tie(self.path, self.mode, self.fingerprint); }
  };

  std::vector<std::vector<Entry>> steps;
  static auto fields(auto& self) { return std::tie(self.steps); }
};

}  // namespace

Baseline decode_baseline(std::string_view bytes) {
  Baseline baseline;
  Decoder decoder = record_decoder<StoredBaselineEntry>(bytes, "the sandbox's baseline");
  while (!decoder.at_end()) {
    auto entry = decoder.take<StoredBaselineEntry>();
    baseline.emplace_hint(baseline.end(), std::move(entry.path),
                          BaselineRecord{entry.base.stamp(), std::move(entry.base_fingerprint),
                                         entry.pristine.stamp(), entry.changed_during_run,
                                         entry.hides_host, entry.omitted});
  }
  return baseline;
}

RefBaseline decode_ref_baseline(std::string_view bytes) {
  RefBaseline baseline;
  Decoder decoder = record_decoder<StoredRefEntry>(bytes, "the sandbox's baseline of git's refs");
  while (!decoder.at_end()) {
    const auto entry = decoder.take<StoredRefEntry>();
    baseline[entry.path] = {entry.base, entry.changed_during_run};
  }
  return baseline;
}

std::string encode_ref_baseline(const RefBaseline& baseline) {
  std::string bytes = record_header<StoredRefEntry>();
  for (const auto& [path, record] : baseline)
    encode(bytes, StoredRefEntry{path, record.base, record.changed_during_run});
  return bytes;
}

PathSet decode_hidden(std::string_view bytes) {
  return decode_record<StoredHidden>(bytes, "the list of hidden paths").paths;
}

std::string encode_journal(const Journal& journal) {
  StoredJournal stored{journal.id, journal.sandbox, journal.undoes, journal.time, journal.roots};
  for (const Step& step : journal.steps) {
    stored.steps.push_back({step.location.root, step.location.path, StoredStamp::of(step.old),
                            step.has_new_version, step.is_permanent, step.undo_skips_if_edited});
  }
  for (const ModeStep& step : journal.modes)
    stored.modes.push_back({step.location.root, step.location.path, step.before, step.after});
  for (const TreePath& lock : journal.locks) stored.locks.push_back({lock.root, lock.path});
  std::vector<StoredJournal::Ref>& refs = stored.refs.value.emplace();
  for (const RefChange& ref : journal.refs)
    refs.push_back({ref.tree, ref.directory, ref.name, ref.before, ref.after, ref.stashes_before,
                    ref.stashes_after});
  stored.summary.value = journal.summary;
  return encode_record(stored);
}

Journal decode_journal(std::string_view bytes) {
  const auto stored = decode_record<StoredJournal>(bytes, "the journal of an apply");
  Journal journal{stored.id, stored.sandbox, stored.undoes, stored.time, stored.roots};
  for (const StoredJournal::Step& step : stored.steps) {
    journal.steps.push_back({{step.root, step.path},
                             step.old.stamp(),
                             step.has_new_version,
                             step.is_permanent,
                             step.undo_skips_if_edited});
  }
  for (const StoredJournal::Mode& step : stored.modes)
    journal.modes.push_back({{step.root, step.path}, step.before, step.after});
  for (const StoredJournal::Lock& lock : stored.locks)
    journal.locks.push_back({lock.root, lock.path});
  for (const StoredJournal::Ref& ref :
       stored.refs.value.value_or(std::vector<StoredJournal::Ref>())) {
    if (ref.root >= journal.roots.size()) fail("the journal of an apply is malformed");
    journal.refs.push_back({.tree = ref.root,
                            .directory = ref.directory,
                            .name = ref.name,
                            .before = ref.before,
                            .after = ref.after,
                            .stashes_before = ref.stashes_before,
                            .stashes_after = ref.stashes_after});
  }
  journal.summary = stored.summary.value.value_or("");
  return journal;
}

// This gives the bytes of a StoredSnapshots, without one in memory.
std::string encode_snapshots(size_t steps, const SnapshotSource& source) {
  std::string bytes = record_header<StoredSnapshots>();
  encode(bytes, static_cast<uint32_t>(steps));
  for (size_t step = 0; step < steps; ++step) {
    const size_t start = bytes.size();
    uint32_t count = 0;
    encode(bytes, count);
    source(step, [&](const SnapshotEntry& entry) {
      encode(bytes, StoredSnapshots::Entry{entry.path, entry.mode, entry.fingerprint});
      ++count;
    });
    bytes.replace(start, sizeof count, encoded(count));
  }
  return bytes;
}

std::vector<Snapshot> decode_snapshots(std::string_view bytes) {
  std::vector<Snapshot> snapshots;
  for (const auto& entries : decode_record<StoredSnapshots>(bytes, "the undo data").steps) {
    Snapshot& snapshot = snapshots.emplace_back();
    for (const StoredSnapshots::Entry& entry : entries)
      snapshot.push_back({entry.path, entry.mode, entry.fingerprint});
  }
  return snapshots;
}

}  // namespace cordon::workspace
