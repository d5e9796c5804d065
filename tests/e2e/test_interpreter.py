"""The code interpreter's results and languages, through its SDK. The cases are in tests/clients."""

import http.client
import runpy
import subprocess
from contextlib import closing

import pytest
from box import REPOSITORY, TIMEOUT, wait_until
from served_calls import Served
from serving import NODE, serve

WITHOUT_JUPYTER = ["--hide", "/usr/lib/python3/dist-packages/jupyter_client"]


@pytest.mark.parametrize("flags", [[], WITHOUT_JUPYTER], ids=["jupyter", "plain"])
@pytest.mark.slow
def test_charts_and_data(user, flags):
    with serve(user, "--env", "PATH=/usr/bin:/bin", *flags) as server:
        server.node("results.mjs")


@pytest.mark.slow
def test_variables_in_every_language(user):
    node = NODE.resolve().parent  # TypeScript needs a newer Node than Debian 12's
    with serve(user, "--ro", node.parent, "--env", f"PATH={node}:/usr/bin:/bin") as server:
        server.node("languages.mjs")


@pytest.mark.slow
def test_variables_in_java(tmp_path):
    """Debian has no Java kernel, so the code goes to JShell, on which those kernels are built."""
    variables = runpy.run_path(str(REPOSITORY / "src/serve/interpreter/variables.py"))
    values = {"KEPT": 'a"\\u0022 é', "ONCE": ""}
    setting, restoring = variables["for_one_execution"]("java", values)
    show = 'System.out.println(System.getProperty("KEPT") + "|" + System.getProperty("ONCE"));'
    script = tmp_path / "script.jsh"
    script.write_text(
        "\n".join([variables["at_start"]("java"), setting, show, restoring, show, "/exit"])
    )
    command = ["jshell", "--execution", "local", f"-J-Djava.util.prefs.userRoot={tmp_path}", script]
    env = {"PATH": "/usr/bin:/bin", "LC_ALL": "C.UTF-8", "KEPT": "the sandbox's"}
    printed = subprocess.check_output(command, env=env, encoding="utf-8", timeout=6 * TIMEOUT)
    assert printed.splitlines() == [values["KEPT"] + "|", "the sandbox's|null"]


def test_a_sandbox_that_ends_while_the_interpreter_starts_breaks_the_stream_off(user):
    with serve(user, "--env", "PATH=/home/user:/usr/bin:/bin") as server:
        served = Served(server)
        served.run("printf '#!/bin/sh\\ntouch begun; sleep 100' >python3; chmod +x python3").ok()
        with closing(server.open("POST", "/execute", {"code": "1"}, served.sandbox)) as connection:
            wait_until(lambda: served.file("begun")[0] == 200)
            assert served.control(method="DELETE")[0] == 204
            with pytest.raises(http.client.IncompleteRead):
                connection.getresponse().read()
