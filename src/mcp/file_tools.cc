#include <algorithm>

#include "base/text.h"
#include "client/file_job.h"
#include "mcp/tools.h"

namespace cordon::mcp {
namespace {

constexpr size_t kMaxReadSize = 64 << 10;
constexpr size_t kMaxEditSize = 8 << 20;
constexpr size_t kMaxListed = 1000;

// Runs a file tool on its `path` argument. If the policy may have caused a failure, the error tells
// the model why, and what the user could do.
template <ToolResult (*work)(const ToolCall&, const std::string&)>
ToolResult on_path(const ToolCall& call) {
  const std::string path = call.sandbox.absolute(call.arguments.text("path", ""));
  try {
    return work(call, path);
  } catch (const Error& error) {
    if (error.code() != ENOENT && error.code() != EACCES && error.code() != EROFS) throw;
    const protocol::Reason why = call.sandbox.why(path);
    if (why.access == "staged" || why.access == "private" || why.access == "write") throw;
    fail("{}. By the policy, {}. {}", error.what(), why.reason, advice_for(why.remedy, ""));
  }
}

void store(const ToolCall& call, const std::string& path, std::string_view content) {
  client::FileJob job(call.sandbox.reach(), {"write", path}, call.tick);
  job.write(content);
  job.finish_writing();
}

ToolResult read_file(const ToolCall& call, const std::string& path) {
  const int64_t first = call.arguments.number("first_line", 1, INT32_MAX, 1);
  const int64_t end = first + call.arguments.number("lines", 1, INT32_MAX, INT32_MAX);
  client::FileJob job(call.sandbox.reach(), {"read", path}, call.tick);
  const protocol::FileInfo info = job.take();
  std::string content;
  int64_t line = 1;
  bool has_more = false;
  for (std::string piece; !has_more && !(piece = job.read()).empty();) {
    for (const char each : piece) {
      has_more = line >= end || content.size() == kMaxReadSize;
      if (has_more) break;
      if (line >= first) content += each;
      if (each == '\n') ++line;
    }
  }
  if (content.find('\0') != std::string::npos)
    fail("{} is not text; look at it with a command, such as `file` or `xxd`", path);
  std::string remark;
  if (const size_t last = content.rfind('\n'); has_more && last == std::string::npos) {
    remark = fmt::format("\n[line {} is cut short]", line++);
  } else if (has_more) {
    content.resize(last + 1);
  }
  ToolResult result{content + remark,
                    Fields{{"path", path}, {"content", content}, {"size", info.size}}};
  if (has_more) result.text += fmt::format("\n[there is more; go on with first_line {}]", line);
  if (has_more) result.structured.set("next_line", line);
  return result;
}

ToolResult write_file(const ToolCall& call, const std::string& path) {
  const std::string content = call.arguments.text("content");
  const std::lock_guard lock(call.sandbox.editing());
  store(call, path, content);
  return {fmt::format("Wrote {} to {}.", count_of(content.size(), "byte"), path),
          Fields{{"path", path}, {"size", content.size()}}};
}

ToolResult edit_file(const ToolCall& call, const std::string& path) {
  const std::string before = call.arguments.text("old_text");
  const std::string after = call.arguments.text("new_text");
  if (before.empty()) fail("old_text is empty; write_file makes a new file");
  // Two edits at once would both start from the old content.
  const std::lock_guard lock(call.sandbox.editing());
  client::FileJob job(call.sandbox.reach(), {"read", path}, call.tick);
  job.take();
  std::string content;
  for (std::string piece; !(piece = job.read()).empty();) {
    content += piece;
    if (content.size() > kMaxEditSize) fail("{} is over 8 MiB; edit it with a command", path);
  }
  std::string edited;
  size_t count = 0;
  size_t from = 0;
  for (size_t at = 0; (at = content.find(before, from)) != std::string::npos; ++count) {
    edited.append(content, from, at - from).append(after);
    if (edited.size() > 2 * kMaxEditSize) fail("{} would be over 16 MiB", path);
    from = at + before.size();
  }
  if (count == 0) fail("old_text is not in {}; it must match exactly, white space too", path);
  if (count > 1 && !call.arguments.flag("replace_all"))
    fail("old_text is in {} {} times; give more of its surroundings, or set replace_all", path,
         count);
  store(call, path, edited.append(content, from));
  return {fmt::format("Made {} in {}.", count_of(count, "replacement"), path),
          Fields{{"path", path}, {"replacements", count}}};
}

const char* type_of(const protocol::FileInfo& info) {
  if (S_ISLNK(info.mode)) return "link";
  if (S_ISDIR(info.mode)) return "folder";
  return S_ISREG(info.mode) ? "file" : "special";
}

ToolResult list_files(const ToolCall& call, const std::string& path) {
  const int64_t depth = call.arguments.number("depth", 1, 20, 1);
  client::FileJob job(call.sandbox.reach(), {"list", path, std::to_string(depth)}, call.tick);
  Json::List entries;
  std::string text;
  std::optional<protocol::FileInfo> info;
  while ((info = job.next<protocol::FileInfo>()) && entries.size() < kMaxListed &&
         text.size() < kMaxReadSize) {
    entries.emplace_back(
        Fields{{"path", info->path}, {"type", type_of(*info)}, {"size", info->size}});
    text += printable(info->path) + (S_ISDIR(info->mode) ? "/\n" : "\n");
  }
  if (info) text += "[there are more; list a directory further down, or less deeply]";
  return {text.empty() ? "The directory is empty." : text,
          Fields{{"path", path}, {"entries", entries}, {"truncated", info.has_value()}}};
}

}  // namespace

std::vector<McpTool> file_tools() {
  using enum McpTool::Effect;
  const ToolField path{"path", "string", "in the sandbox; absolute, or from the project", true};
  const ToolField found{"path", "string", "made absolute", true};
  const ToolField size{"size", "integer", "of the whole file, in bytes", true};
  return {{"read_file",
           "Read a file",
           "Reads a text file in the sandbox, up to 64 KiB a call.",
           reads,
           {path,
            {"first_line", "integer", "counted from 1"},
            {"lines", "integer", "the most lines to read"}},
           {found,
            size,
            {"content", "string", "the lines that were read", true},
            {"next_line", "integer", "where to go on, if there is more"}},
           on_path<read_file>},
          {"write_file",
           "Write a file",
           "Makes or replaces a file in the sandbox, and the directories above it.",
           replaces,
           {path, {"content", "string", "all of it", true}},
           {found, size},
           on_path<write_file>},
          {"edit_file",
           "Edit a file",
           "Replaces exact text in a file in the sandbox. It must be there once, or with "
           "replace_all at least once.",
           replaces,
           {path,
            {"old_text", "string", "what is there", true},
            {"new_text", "string", "what takes its place", true},
            {"replace_all", "boolean", "replace it wherever it is"}},
           {found, {"replacements", "integer", "how many were made", true}},
           on_path<edit_file>},
          {"list_files",
           "List files",
           "Lists a directory in the sandbox, up to 1,000 entries.",
           reads,
           {{"path", "string", "the directory (default: the project)"},
            {"depth", "integer", "how many levels, from 1 (the default) to 20"}},
           {found,
            {"entries", "objects", "each with path, type and size", true},
            {"truncated", "boolean", "whether there are more", true}},
           on_path<list_files>}};
}

}  // namespace cordon::mcp
