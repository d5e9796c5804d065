"""The network, secrets and approvals."""

from backends import borrow

borrow(
    globals(),
    "test_network",
    {
        # Where no connect is held, a denial has another errno and an address needs the proxy.
        "emulated pod": """udp_goes_nowhere forbids_debuggers an_address_is_no_way_around
            add_host_allows_nothing an_empty_allowlist opens_its_listed_ports each_kind_of_rule"""
    },
    never="shares-host",
)
# The remote proxy is a fork of the supervisor, and has all that it has.
borrow(globals(), "test_network_secrets", {"remote": "no_process_but"}, never="shares-host")
borrow(
    globals(),
    "test_network_ports",
    {"emulated pod": "yields_to_a_server_inside"},
    never="shares-host",
)
borrow(
    globals(),
    "test_network_approvals",
    {"emulated pod": "any_protocol from_now_on"},
    never="shares-host",
)
borrow(
    globals(),
    "test_network_off",
    {
        # Only a local jail and a VM can have a SYN tap after the start.
        "engine emulated remote": """can_be_added_beside gets_an_added_address
            loopback_can_be_added opens_nothing_else""",
        "emulated pod": "explained_on_request",
    },
    never="shares-host",
)
borrow(
    globals(),
    "test_network_capture",
    {
        # These have no SYN tap.
        "engine pod": "timer_signal under_a_timer it_dialled port_scanner every_hosts_port a_burst",
        "emulated pod": "never_handed_out",
        "pod": "allowed_name_looks",
    },
    never="shares-host",
)
borrow(globals(), "test_uploads", never="shares-host")
