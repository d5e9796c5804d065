// The protocol and the tools' frame. No sandbox starts: the fork server's socket is closed.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "base/text.h"
#include "mcp/session.h"
#include "mcp/tools.h"
#include "support.h"

namespace cordon::mcp {
namespace {

class Session : public ThrowawayDirectory {
 protected:
  void SetUp() override {
    ThrowawayDirectory::SetUp();
    session.emplace(fork_server.emplace(Fd(), path + "/state"), SessionSandbox::Terms());
  }

  McpSession::Response accept(std::string_view text) {
    return session->accept(McpRequest::parse(text));
  }
  McpSession::Response ask(const char* method, const Json& parameters = {}, const Json& id = 1) {
    const Json message = {
        {"jsonrpc", "2.0"}, {"id", id}, {"method", method}, {"params", parameters}};
    return accept(message.dump());
  }
  McpSession::Response call(const Json& arguments, const Json& id = 1) {
    return ask("tools/call", {{"name", "read_file"}, {"arguments", arguments}}, id);
  }
  static Json::List sent_by(const McpSession::Response& response) {
    Json::List sent;
    response.call([&](const Json& message) { sent.push_back(message); }, [] {});
    return sent;
  }

  std::optional<client::ForkServer> fork_server;
  std::optional<McpSession> session;
};

TEST_F(Session, AKnownVersionIsKeptAndAnyOtherGetsAKnownOne) {
  const auto agreed = [&](const char* version) {
    return ask("initialize", {{"protocolVersion", version}})
        .reply["result"]
        .text("protocolVersion");
  };
  EXPECT_EQ(agreed("2024-11-05"), "2024-11-05");
  EXPECT_TRUE(is_session_version(agreed("1999-01-01")));
  EXPECT_EQ(agreed("2026-07-28"), "2025-11-25");
}

TEST_F(Session, EachKindOfBadRequestHasItsCode) {
  const auto code = [](const McpSession::Response& response) {
    return response.reply["error"]["code"].dump();
  };
  EXPECT_EQ(code(accept("{")), "-32700");
  EXPECT_EQ(code(accept("[]")), "-32600");
  EXPECT_EQ(code(accept(R"({"jsonrpc":"1.0","id":1,"method":"ping"})")), "-32600");
  EXPECT_EQ(code(ask("ping", {}, true)), "-32600");
  EXPECT_EQ(code(ask("resources/list")), "-32601");
  EXPECT_EQ(code(ask("tools/call", {{"name", "apply"}})), "-32602");
}

TEST_F(Session, ANotificationOrAReplyGetsNoAnswer) {
  for (const char* text :
       {R"({"jsonrpc":"2.0","method":"anything"})", R"({"jsonrpc":"2.0","id":1,"result":{}})"}) {
    const McpSession::Response response = accept(text);
    EXPECT_TRUE(response.reply.is_null() && !response.call) << text;
  }
}

TEST_F(Session, AToolsFailureIsAResultThatTheModelSees) {
  const Json::List sent = sent_by(call({{"paht", "a"}}, "mine"));
  ASSERT_EQ(sent.size(), 1);
  EXPECT_EQ(sent[0].text("id"), "mine");
  EXPECT_TRUE(sent[0]["result"].flag("isError"));
  EXPECT_TRUE(contains(sent[0].dump(), "has no argument paht; it takes path"));
}

TEST_F(Session, ACancelledCallSendsNothing) {
  const McpSession::Response cancelled = call(0, 7);
  const McpSession::Response other = call(0, "7");
  ask("notifications/cancelled", {{"requestId", 7}}, {});
  EXPECT_EQ(sent_by(cancelled).size(), 0);
  EXPECT_EQ(sent_by(other).size(), 1);
}

TEST_F(Session, CallsUnderWayAreLimitedAndHaveDistinctIds) {
  std::vector<McpSession::Response> open;
  open.reserve(64);
  open.push_back(call({}, 0));
  EXPECT_TRUE(contains(call({}, 0).reply.dump(), "with that id"));
  for (int id = 1; id < 64; ++id) open.push_back(call({}, id));
  EXPECT_TRUE(contains(call({}, 64).reply.dump(), "the limit"));
  open.pop_back();
  EXPECT_TRUE(call({}, 64).call);
}

TEST(Tools, EachHasItsOwnNameAndRejectsUnknownArguments) {
  std::set<std::string> names;
  for (const McpTool& tool : all_tools()) {
    EXPECT_TRUE(names.insert(tool.name).second) << tool.name;
    EXPECT_FALSE(tool.describe()["inputSchema"].flag("additionalProperties", true));
    EXPECT_FAILS(tool.check({{"made_up", 1}}), "no argument made_up");
  }
  EXPECT_FALSE(names.contains("apply"));
}

TEST(Tools, AdviceNamesWhatOnlyTheUserCanDo) {
  EXPECT_TRUE(contains(advice_for("--allow a.test", "box"), "`cordon allow box a.test`"));
  EXPECT_TRUE(contains(advice_for("--ro /opt", "box"), "again with `--ro /opt`"));
  EXPECT_TRUE(contains(advice_for("", "box"), "will not help"));
}

RC_GTEST_PROP(Excerpt, KeepsBothEndsAndSplitsNoCharacter, ()) {
  std::string text(*rc::gen::inRange<size_t>(0, 4), 'a');
  for (int count = *rc::gen::resize(100, rc::gen::inRange(3000, 6000)); count > 0; --count)
    text += "\U0001F600";
  text.append(*rc::gen::inRange<size_t>(0, 4), 'z');
  Excerpt excerpt;
  const size_t piece = *rc::gen::inRange<size_t>(500, 20'000);
  for (size_t at = 0; at < text.size(); at += piece) excerpt.add(text.substr(at, piece));
  const std::string kept = excerpt.text();
  RC_ASSERT(is_utf8(kept) && excerpt.size() == text.size());
  RC_ASSERT((kept == text) == (text.size() <= 2 * Excerpt::kHalf));
  RC_ASSERT(kept.starts_with(text.substr(0, 8000)) &&
            kept.ends_with(text.substr(text.size() - 8000)));
}

}  // namespace
}  // namespace cordon::mcp
