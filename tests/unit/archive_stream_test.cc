// Streams that a hostile sandbox might send to `cordon cp`.
#include "protocol/archive_stream.h"

#include "base/codec.h"
#include "support.h"

namespace cordon::protocol {
namespace {

std::string item(const std::string& name, uint32_t mode, const std::string& link = "") {
  return encoded(encoded(name) + encoded(mode) + encoded(link));
}

std::string content(const std::string& bytes) { return encoded(bytes) + encoded(std::string()); }

class ArchiveStream : public ThrowawayDirectory {
 protected:
  void unpack(const std::string& items) const {
    unpack_archive_stream(
        make_memory_file(item("../ignored", S_IFDIR | 0755) + items + encoded(std::string())), path,
        "copy");
  }
};

TEST_F(ArchiveStream, NothingIsWrittenOutside) {
  unpack(item("file", S_IFREG | 06755) + content("fine"));
  EXPECT_EQ(read_file(directory, "copy/file"), "fine");
  EXPECT_EQ(try_stat(directory, "copy/file")->st_mode & (S_ISUID | S_ISGID), 0);
  for (const std::string& name :
       Strings{"../out", path + "/out", "..", "", std::string("..\0x", 4)})
    EXPECT_FAILS(unpack(item(name, S_IFREG | 0644) + content("x")), "malformed");
  EXPECT_FAILS(unpack(item("way", S_IFLNK, "..") + item("way", S_IFDIR) + item("out", S_IFREG) +
                      content("x")),
               "not one");
  unpack(item("link", S_IFLNK, "../out") + item("link", S_IFREG | 0644) + content("x"));
  EXPECT_EQ(list_directory(directory).size(), 1);
}

TEST_F(ArchiveStream, ABrokenStreamLeavesTheOldFile) {
  unpack(item("file", S_IFREG | 0644) + content("old"));
  EXPECT_FAILS(unpack(item("file", S_IFREG | 0644) + encoded(uint32_t{100})), kArchiveCutShort);
  EXPECT_FAILS(unpack(item("file", S_IFREG | 0644) + encoded(UINT32_MAX)), "malformed");
  EXPECT_FAILS(unpack(item("file", S_IFCHR | 0644)), "malformed");
  EXPECT_EQ(read_file(directory, "copy/file"), "old");
  EXPECT_EQ(list_directory(open_file(directory, "copy", kOpenDirectory)).size(), 1);
}

}  // namespace
}  // namespace cordon::protocol
