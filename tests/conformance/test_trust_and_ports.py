"""Trust stores, and ports that are added later."""

from backends import borrow

borrow(
    globals(),
    "test_trust_stores",
    {
        # Another machine's own stores are not covered, and its image is not the one stored here.
        "remote": "java_sends images_own_bundle without_a_bundle can_replace_the_bundle",
        # An emulated processor takes minutes to start these.
        "machine": "java_sends java_needs chromium_sends in_java_and_chromium",
        "pod": "java_needs chromium_sends in_java_and_chromium nss_keeps",
    },
    never="shares-host",
)
borrow(globals(), "test_publish", never="shares-host")
