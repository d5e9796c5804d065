// What the unit tests share.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "sys/files.h"
#include "sys/resolve.h"
#include "sys/tree.h"

namespace cordon {

using Strings = std::vector<std::string>;

// The message of the Error that `action` throws; empty if it throws none.
template <typename Action>
std::string error_of(const Action& action) {
  try {
    static_cast<void>(action());
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

inline testing::AssertionResult contains(std::string_view text, std::string_view part) {
  return testing::AssertionResult(text.find(part) != std::string_view::npos)
         << "looked for '" << part << "' in '" << text << "'";
}

#define EXPECT_FAILS(expression, words) \
  EXPECT_TRUE(contains(error_of([&] { return expression; }), words))

class ThrowawayDirectory : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = testing::TempDir() + "cordon-unit-XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    path = resolve_path(name).path;
    directory = open_file(kCurrentDirectory, path, kOpenDirectory);
  }
  void TearDown() override {
    if (directory) remove_tree(kCurrentDirectory, path);
  }

  std::string path;
  Fd directory;
};

}  // namespace cordon
