// Paths, patterns, printable text and the codec: the parts of sys that need no kernel.
#include "base/text.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <regex>
#include <set>

#include "base/glob.h"
#include "base/path.h"
#include "base/record.h"
#include "support.h"

namespace cordon {
namespace {

using namespace std::string_view_literals;

TEST(Path, ComesApartAndTogether) {
  EXPECT_EQ(join("/", "a"), "/a");
  EXPECT_EQ(join("", "a"), "a");
  EXPECT_EQ(join("a", ""), "a");
  EXPECT_EQ(parent_of("/a"), "/");
  EXPECT_EQ(parent_of("a"), "");
  EXPECT_EQ(base_name("/a/b"), "b");
  EXPECT_EQ(relative_to("/a/b/c", "/a"), "b/c");
  EXPECT_EQ(normalize("//a/./b/../c/"), "/a/c");
  EXPECT_EQ(normalize("/../../a"), "/a");
}

TEST(Path, ContainmentGoesByWholeNames) {
  EXPECT_TRUE(is_within("/a", "/a"));
  EXPECT_TRUE(is_within("/a/b", "/"));
  EXPECT_FALSE(is_within("/ab", "/a"));
  const std::set<std::string, PathOrder> paths = {"/a/b"};
  EXPECT_TRUE(is_within_any("/a/b/c", paths));
  EXPECT_FALSE(is_within_any("/a/bc", paths));
  EXPECT_FALSE(is_within_any("/a", paths));
}

TEST(Path, ADirectorySortsDirectlyBeforeItsContent) {
  const std::set<std::string, PathOrder> paths = {"é", "a.b", "a/b", "a", "a b", "z"};
  EXPECT_EQ(Strings(paths.begin(), paths.end()), (Strings{"a", "a/b", "a b", "a.b", "z", "é"}));
}

TEST(Glob, OnlyTwoStarsCrossDirectories) {
  EXPECT_TRUE(glob_matches("/a/*", "/a/.env"));
  EXPECT_FALSE(glob_matches("/a/*", "/a/b/c"));
  EXPECT_TRUE(glob_matches("/a/**/*.pem", "/a/k.pem"));
  EXPECT_TRUE(glob_matches("/a/**/*.pem", "/a/b/c/k.pem"));
  EXPECT_FALSE(glob_matches("/a/**/*.pem", "/b/k.pem"));
  EXPECT_TRUE(has_wildcards("a[bc]"));
  EXPECT_FALSE(has_wildcards("a.b"));
}

TEST(Glob, ManyTwoStarsDoNotMultiplyTheWork) {
  std::string pattern;
  std::string path;
  for (int i = 0; i < 40; ++i) {
    pattern += "**/a/";
    path += "a/a/";
  }
  EXPECT_TRUE(glob_matches(pattern + "b", path + "b"));
  EXPECT_FALSE(glob_matches(pattern + "b", path + "c"));
}

RC_GTEST_PROP(Glob, AgreesWithARegularExpression, ()) {
  const auto names = [](const std::vector<std::string>& choices) {
    return *rc::gen::resize(7, rc::gen::container<std::vector<std::string>>(
                                   rc::gen::resize(rc::kNominalSize, rc::gen::elementOf(choices))));
  };
  std::string pattern = "top";
  std::string expression = "top";
  for (const std::string& name : names({"a", "b", "*", "**"})) {
    pattern += "/" + name;
    expression += name == "**" ? "(/.)*" : name == "*" ? "/." : "/" + name;
  }
  std::string path = "top";
  for (const std::string& name : names({"a", "b"})) path += "/" + name;
  RC_ASSERT(glob_matches(pattern, path) == std::regex_match(path, std::regex(expression)));
}

RC_GTEST_PROP(Glob, EscapedTextMatchesItselfAlone, ()) {
  const auto name = rc::gen::container<std::string>(rc::gen::elementOf(std::string("ab*?[]\\!")));
  const std::string text = *name;
  const std::string other = *name;
  RC_ASSERT(glob_matches(escape_glob(text), text));
  RC_ASSERT(glob_matches(escape_glob(text), other) == (text == other));
}

TEST(Text, NumbersMustBeWhole) {
  EXPECT_EQ(parse_number<int>("42"), 42);
  EXPECT_EQ(parse_number<int>("42x"), std::nullopt);
  EXPECT_EQ(parse_number<uint8_t>("256"), std::nullopt);
  EXPECT_EQ(keyed_number("SwapPss: 1 kB\nPss:\t 27 kB\n", "Pss:"), 27);
  EXPECT_EQ(keyed_number("Rss: 1 kB\n", "Pss:"), 0);
}

TEST(Text, PrintableEscapesWhatSteersATerminal) {
  EXPECT_EQ(printable("naïve 日本 😀"), "naïve 日本 😀");
  EXPECT_EQ(printable("\x1b[2J\r\x7f"), R"(\x1b[2J\x0d\x7f)");
  EXPECT_EQ(printable("\xc2\x9b"), R"(\xc2\x9b)");
  EXPECT_EQ(printable(std::string{'\xe2', '\x80', '\xae'}), R"(\xe2\x80\xae)");
  EXPECT_EQ(printable("a\n\t", "\n"), "a\n\\x09");
}

TEST(Text, MalformedUtf8IsRecognised) {
  for (const char* text : {"\x80", "\xc0\xaf", "\xe2\x82", "\xed\xa0\x80", "\xf4\x90\x80\x80"}) {
    EXPECT_FALSE(is_utf8(text)) << printable(text);
  }
}

RC_GTEST_PROP(Text, AnyBytesBecomePrintable, (const std::string& bytes)) {
  const std::string shown = printable(bytes);
  RC_ASSERT(is_utf8(shown));
  for (const char byte : shown) RC_ASSERT(static_cast<unsigned char>(byte) >= 0x20);
  RC_ASSERT(printable(shown) == shown);
}

struct Record {
  int64_t number = 0;
  Strings names;
  static auto fields(auto& self) { return std::tie(self.number, self.names); }
};

// Stored records outlive the program that wrote them.
TEST(Codec, TheLayoutIsFixed) {
  EXPECT_EQ(encoded(Record{0x0102, {"x"}}), "\2\1\0\0\0\0\0\0\1\0\0\0\1\0\0\0x"sv);
}

RC_GTEST_PROP(Codec, ValuesSurvive, (int64_t number, const Strings& names)) {
  const auto record = decoded<Record>(encoded(Record{number, names}), "a record");
  RC_ASSERT(record.number == number);
  RC_ASSERT(record.names == names);
}

TEST(Codec, WrongLengthsAreRejected) {
  const std::string bytes = encoded(Record{1, {"one", "two"}});
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_FAILS(decoded<Record>(bytes.substr(0, size), "a record"), "a record is malformed");
  }
  EXPECT_FAILS(decoded<Record>(bytes + "x", "a record"), "a record is malformed");
  EXPECT_FAILS(decoded<Strings>("\xff\xff\xff\xff", "a list"), "a list is malformed");
}

enum class Shade : uint8_t { light, medium, dark };
constexpr Shade last_value(Shade /*any*/) { return Shade::dark; }

TEST(Codec, EnumsAndBoolsOutOfRangeAreRejected) {
  EXPECT_EQ(decoded<Shade>("\2", "a shade"), Shade::dark);
  EXPECT_TRUE(decoded<bool>("\1", "a flag"));
  EXPECT_FAILS(decoded<Shade>("\3", "a shade"), "a shade is malformed");
  EXPECT_FAILS(decoded<std::vector<Shade>>("\2\0\0\0\1\xff"sv, "a list"), "a list is malformed");
  EXPECT_FAILS(decoded<bool>("\2", "a flag"), "a flag is malformed");
}

struct FirstVersion {
  static constexpr uint8_t kVersion = 1;
  std::vector<Record> items;
  static auto fields(auto& self) { return std::tie(self.items); }
};

struct SecondVersion {
  static constexpr uint8_t kVersion = 2;
  struct Item {
    int64_t number = 0;
    AddedIn<2, std::string> label;
    Strings names;
    static auto fields(auto& self) { return std::tie(self.number, self.label, self.names); }
  };
  std::vector<Item> items;
  static auto fields(auto& self) { return std::tie(self.items); }
};

TEST(StoredRecord, GainsAFieldAtAnyDepth) {
  const FirstVersion first{{{7, {"x"}}, {8, {"y"}}}};
  for (const std::string& bytes : {encode_record(first), encoded(first)}) {
    const auto second = decode_record<SecondVersion>(bytes, "a record");
    ASSERT_EQ(second.items.size(), 2);
    EXPECT_EQ(second.items[1].number, 8);
    EXPECT_EQ(second.items[1].label.value, std::nullopt);
    EXPECT_EQ(second.items[1].names, Strings{"y"});
  }
  const std::string bytes = encode_record(SecondVersion{{{7, {"new"}, {"x"}}}});
  EXPECT_EQ(decode_record<SecondVersion>(bytes, "a record").items.at(0).label.value, "new");
}

TEST(StoredRecord, ANewerOneIsRefusedAndNotTakenForDamage) {
  EXPECT_THROW(decode_record<FirstVersion>(encode_record(SecondVersion()), "it"), NewerRecord);
  EXPECT_FAILS(decode_record<FirstVersion>(kRecordMagic, "it"), "it is malformed");
  EXPECT_FAILS(decode_record<FirstVersion>(encode_record(FirstVersion()) + "x", "it"), "malformed");
}

}  // namespace
}  // namespace cordon
