"""Agent frameworks' own E2B adapters against `cordon serve`. The jobs are in tests/clients."""

import pytest
from served_calls import Served
from serving import serve
from subordinate import lent_ids
from test_running_images import with_libraries
from user_images import apt_layer, import_image, publish_package

pytestmark = pytest.mark.slow


def import_image_with_tools(box):
    """The adapters' own scripts need bash, and options that busybox's tools lack."""
    tools = with_libraries(*(f"/usr/bin/{name}" for name in ("bash", "realpath", "stat", "find")))
    return import_image(box, *tools, base=apt_layer())


def test_the_openai_agents_sdk_on_an_image(user):
    with serve(user, *import_image_with_tools(user)) as server:
        server.node("openai-agents.mjs")


def test_the_openai_agents_sdk_where_root_owns_the_image(user, internet):
    with lent_ids(internet, user), serve(user, *import_image_with_tools(user), "--sudo") as server:
        server.node("openai-agents.mjs")


def test_the_openai_agents_sdk_without_an_image(user):
    with serve(user) as server:
        server.node("openai-agents.mjs")


def test_mastra_builds_its_own_template(online, internet):
    publish_package(internet)
    with serve(online, *import_image_with_tools(online), "--sudo", "--allow", "apt.test") as server:
        server.node("mastra.mjs")
    assert ("GET", "apt.test", "/files/apt/./greet.deb") in internet.requests


def test_mastra_without_an_image(user):
    with serve(user, "--env", "PATH=/usr/bin:/bin") as server:
        server.node("mastra.mjs", TEMPLATE="base", HAS_NODE="yes")


def test_without_an_image_the_workspace_directory_is_private_and_lasts(user):
    with serve(user) as server:
        first, second = Served(server), Served(server)
        first.run("echo kept >/workspace/note").ok()
        assert second.run("ls -A /workspace").ok() == ""
        first.restart()
        assert first.run("cat /workspace/note").ok() == "kept\n"
        assert first.control(method="DELETE")[0] == 204
        assert user.sandboxes() == [second.name]
    user.run("test ! -e /workspace").ok()
