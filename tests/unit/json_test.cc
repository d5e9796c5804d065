#include "base/json.h"

#include "support.h"

namespace cordon {
namespace {

TEST(Json, MembersKeepTheirOrderAndTheTextIsAscii) {
  const std::string text = R"({"z":[1,-2.5,true,null],"a":"\u00e9\u001b"})";
  EXPECT_EQ(Json::parse(text).dump(), text);
  EXPECT_EQ(Json("\xff").dump(), R"("\ufffd")");
  EXPECT_EQ(Json::parse(R"({"a":1,"b":2})"), Json::parse(R"({"b":2,"a":1})"));
}

TEST(Json, HostileTextIsBounded) {
  EXPECT_FAILS(Json::parse(std::string(100'000, '[')), "nested too deeply");
  EXPECT_FAILS(Json::parse("[1,2,3]", 3), "too many values");
  EXPECT_TRUE(Json::parse_or_null("{").is_null());
}

TEST(Json, AFieldOfAnotherTypeOrOutOfRangeIsNamed) {
  const Json value = Json::parse(R"({"name":1,"size":11})");
  EXPECT_FAILS(value.text("name"), "name must be");
  EXPECT_FAILS(value.number("size", 0, 10), "size must be");
  EXPECT_EQ(value.text("absent", "fallback"), "fallback");
  EXPECT_TRUE(value["absent"]["deeper"].is_null());
}

}  // namespace
}  // namespace cordon
