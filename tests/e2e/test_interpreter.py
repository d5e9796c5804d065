"""The code interpreter's results and languages, through its SDK. The cases are in tests/clients."""

import pytest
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
