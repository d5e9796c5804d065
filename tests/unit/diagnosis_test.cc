#include "confine/diagnosis.h"

#include "support.h"

namespace cordon::confine {
namespace {

TEST(Diagnosis, EachRefusalGetsItsOwnAdvice) {
  struct Case {
    int code;
    bool after_clone;
    NamespaceRules rules;
    const char* advice;
  };
  const std::vector<Case> cases = {
      {EPERM, false, {.filtered = true, .in_cordon = true}, "--allow-nesting"},
      {ENOSPC, false, {.in_cordon = true}, "--allow-nesting"},
      {ENOSPC, false, {}, "user.max_user_namespaces"},
      {EUSERS, false, {}, "user.max_user_namespaces"},
      {EINVAL, false, {}, "CONFIG_USER_NS"},
      {ENOSYS, true, {}, "CONFIG_USER_NS"},
      {EACCES, true, {.apparmor_restricts = true, .program = "/opt/c"}, "cordon \"/opt/c\""},
      {EPERM, true, {.proc_is_masked = true}, "systempaths=unconfined"},
      {EACCES, true, {}, "apparmor=unconfined"},
      {EPERM, false, {.switched_off = true}, "kernel.unprivileged_userns_clone=1"},
      {EPERM, false, {.filtered = true, .proc_is_masked = true}, "a seccomp filter"},
      {EPERM, false, {.caller_is_root = true, .apparmor_restricts = true}, "CAP_SYS_ADMIN"},
      {EPERM, false, {.caller_is_root = true, .switched_off = true}, "CAP_SYS_ADMIN"},
      {EPERM, false, {}, "chroot"},
  };
  for (const Case& each : cases) {
    const std::string text = explain_refusal(Error("raw", each.code), each.after_clone, each.rules);
    EXPECT_TRUE(contains(text, each.advice));
    EXPECT_TRUE(contains(text, describe_errno(each.code)));
  }
}

TEST(Diagnosis, OtherFailuresKeepTheirMessage) {
  for (const int code : {0, ENOMEM, ENOENT}) {
    EXPECT_EQ(explain_refusal(Error("raw", code), false, {.filtered = true, .in_cordon = true}),
              "raw");
  }
}

}  // namespace
}  // namespace cordon::confine
