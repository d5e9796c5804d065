#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "support.h"
#include "workspace/git/index.h"

namespace cordon::workspace {
namespace {

using namespace std::string_literals;

GitIndex index_of(const Strings& paths, size_t hash_bytes = 20) {
  GitIndex index{hash_bytes};
  for (const std::string& path : paths) {
    index.entries.push_back({std::string(40 + hash_bytes, 'x'), 0, 0, path});
  }
  return index;
}

GitIndex parsed(std::string_view bytes) {
  std::optional<GitIndex> index = GitIndex::parse(bytes);
  if (!index) fail("not an index");
  return *index;
}

Strings paths_of(const GitIndex& index) {
  Strings paths;
  paths.reserve(index.entries.size());
  for (const GitIndex::Entry& entry : index.entries) paths.push_back(entry.path);
  return paths;
}

TEST(GitIndex, AnEmptyOneIsWhatGitWrites) {
  EXPECT_EQ(index_of({}).serialize(),
            "DIRC\0\0\0\2\0\0\0\0"
            "\x39\xd8\x90\x13\x9e\xe5\x35\x6c\x7e\xf5\x72\x21\x6c\xeb\xcd\x27\xaa\x41\xf9\xdf"s);
}

RC_GTEST_PROP(GitIndex, EntriesSurviveWithEitherHash, (Strings paths, bool sha256)) {
  paths.emplace_back(5000, 'p');  // longer than the length field can say
  GitIndex index = index_of(paths, sha256 ? 32 : 20);
  index.entries.front().extended_flags = GitIndex::kSkipWorkTree;
  const GitIndex again = parsed(index.serialize());
  RC_ASSERT(paths_of(again) == paths);
  RC_ASSERT(again.hash_bytes == index.hash_bytes);
  RC_ASSERT(again.entries.front().skips_work_tree());
}

TEST(GitIndex, VersionFourSharesPrefixes) {
  const std::string stat(60, 'x');
  const auto with_dropped = [&](char count) {
    return "DIRC\0\0\0\4\0\0\0\2"s + stat + "\0\5\0src/a\0"s + stat + "\0\6"s + count + "bc\0"s +
           std::string(20, 'h');
  };
  EXPECT_EQ(paths_of(parsed(with_dropped(1))), (Strings{"src/a", "src/bc"}));
  EXPECT_FALSE(GitIndex::parse(with_dropped(6)));
}

TEST(GitIndex, ExtensionsWithOffsetsAreNotWrittenBack) {
  GitIndex index = index_of({"a"});
  index.extensions = {{"EOIE", "offsets"}, {"link", "shared"}};
  const GitIndex again = parsed(index.serialize());
  EXPECT_EQ(again.extensions.size(), 1);
  EXPECT_TRUE(again.is_split());
}

TEST(GitIndex, ItsMeaningIgnoresCaches) {
  const GitIndex index = index_of({"a"});
  GitIndex other = index;
  other.entries[0].stat_and_id.front() = 't';
  other.extensions = {{"TREE", "cache"}};
  EXPECT_EQ(other.staged_fingerprint(), index.staged_fingerprint());
  other.entries[0].stat_and_id.back() = 'i';
  EXPECT_NE(other.staged_fingerprint(), index.staged_fingerprint());
  EXPECT_NE(index_of({"b"}).staged_fingerprint(), index.staged_fingerprint());
}

TEST(GitIndex, ACutOrForeignFileIsNotOne) {
  const std::string bytes = index_of({"a", "src/b"}).serialize();
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_FALSE(GitIndex::parse(bytes.substr(0, size))) << size;
  }
  EXPECT_FALSE(GitIndex::parse("X" + bytes.substr(1)));
  EXPECT_FALSE(GitIndex::parse("DIRC\0\0\0\5"s + bytes.substr(8)));
  EXPECT_FALSE(GitIndex::parse("DIRC\0\0\0\2\xff\xff\xff\xff"s + bytes.substr(12)));
}

RC_GTEST_PROP(GitIndex, ADamagedOneIsRejectedOrStillConsistent, (const std::string& garbage)) {
  std::string bytes = index_of({"a", "src/b", "src/c"}).serialize();
  bytes.replace(*rc::gen::resize(100, rc::gen::inRange<size_t>(0, bytes.size())), garbage.size(),
                garbage);
  if (const std::optional<GitIndex> index = GitIndex::parse(bytes)) {
    RC_ASSERT(parsed(index->serialize()).staged_fingerprint() == index->staged_fingerprint());
  }
}

}  // namespace
}  // namespace cordon::workspace
