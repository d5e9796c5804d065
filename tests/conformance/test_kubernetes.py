"""The kubernetes backend, against a real API server, kubelet and containerd."""

import json
import shutil

import pytest
from backends import only_for
from box import PYTHON, tree_of, wait_until
from remote_hosts import BUSYBOX

pytestmark = [pytest.mark.smoke, only_for("pod")]


def option(*pairs):
    return [word for pair in pairs for word in ("--backend-option", pair)]


@pytest.fixture
def bare(box, cluster):
    """A namespace in which nothing enforces a NetworkPolicy, and the flags for it."""
    name = box.root.name.lower().replace("_", "0").strip("-") + "0"
    cluster.kubectl("create", "namespace", name)
    cluster.kubectl("label", "namespace", name, "pod-security.kubernetes.io/enforce=restricted")
    cluster.admit(box, "admin")
    wait_until(lambda: cluster.kubectl("get", "serviceaccounts", "-n", name, "-oname"))
    box.namespace = name
    return option(f"namespace={name}")


def create(cluster, box, kind, version, **fields):
    manifest = {"apiVersion": version, "kind": kind, "metadata": {"name": box.namespace}} | fields
    cluster.kubectl("create", "-n", box.namespace, "-f-", input=json.dumps(manifest))


def test_a_cluster_that_ignores_its_policies_is_refused_unless_that_is_accepted(box, cluster, bare):
    result = box.run("echo ran", *bare)
    result.refused("does not enforce NetworkPolicies", "open-network=true")
    assert result.out == "" and box.sandboxes() == []
    wait_until(lambda: not cluster.kubectl("get", "pods", "-n", box.namespace, "-oname"))
    accepted = [*bare, *option("open-network=true")]
    assert box.run("echo ran", *accepted).ok() == "ran\n"
    assert box.plan(*accepted)["guarantees"]["network"] is False
    box.run("true", *accepted, "--risk", "medium").refused("open-network=true goes neither")


def test_a_policy_that_opens_the_pod_is_refused(box, cluster, bare):
    spec = {"podSelector": {"matchExpressions": [{"key": "team", "operator": "DoesNotExist"}]}}
    create(cluster, box, "NetworkPolicy", "networking.k8s.io/v1", spec=spec | {"egress": [{}]})
    box.run("true", *bare).refused(f"the NetworkPolicy {box.namespace} would let")


def test_what_the_cluster_adds_to_the_pod_is_refused_unless_it_is_named(box, cluster, bare):
    """A script before kubectl stands in for a webhook."""
    real = shutil.which("kubectl", path=box.env["PATH"])
    script = f"""#!{PYTHON}
import json, os, subprocess, sys
if "create" not in sys.argv:
    os.execv({real!r}, sys.argv)
made = json.load(sys.stdin)
if made["kind"] == "Pod":
    made["spec"]["volumes"].append(dict(name="token", emptyDir=dict()))
    made["spec"]["containers"][-1]["env"].append(dict(name="CLOUD_KEY", value="made-up"))
sys.exit(subprocess.run([{real!r}, *sys.argv[1:]], input=json.dumps(made), text=True).returncode)
"""
    box.write(box.outside / "hooked/kubectl", script, 0o755)
    box.env["PATH"] = f"{box.outside}/hooked:{box.env['PATH']}"
    flags = [*bare, *option("open-network=true")]
    result = box.run("echo $CLOUD_KEY", *flags, *option("injected=token"))
    result.refused("adds to the Pod", "injected=CLOUD_KEY,token")
    assert result.out == ""
    wait_until(lambda: not cluster.kubectl("get", "pods", "-n", box.namespace, "-oname"))
    flags += option("injected=CLOUD_KEY,token")
    assert box.run("echo $CLOUD_KEY", *flags).ok() == "made-up\n"


def test_the_pod_is_as_explain_says_and_has_no_token_and_no_way_to_the_api(box, cluster):
    flags = ("--memory", "256M", "--cpus", "0.5", "--timeout", "10m")
    [planned, _] = json.loads(box.plan(*flags)["remote"]["manifest"])["items"][2:]
    assert '"kind": "Pod"' in box.cordon("explain", *flags).ok()
    box.create(*flags)
    [pod] = cluster.pods_of(box)
    spec = pod["spec"]
    for each in (spec, planned["spec"]):
        assert each["securityContext"].pop("runAsUser") == each["securityContext"].pop("runAsGroup")
    for key in ("securityContext", "activeDeadlineSeconds", "automountServiceAccountToken"):
        assert spec[key] == planned["spec"][key]
    assert (
        spec["activeDeadlineSeconds"] == 2400 and "cordon/canary" not in pod["metadata"]["labels"]
    )
    assert spec["containers"][1]["resources"]["limits"] == {"cpu": "500m", "memory": str(256 << 20)}
    script = (
        "test ! -e /var/run/secrets; ! env | grep KUBERNETES; ! grep -s cordon-remote /proc/*/comm"
    )
    assert box.exec(script + "; echo $A").ok() == "1\n"
    box.cordon("stop").ok()
    wait_until(lambda: not cluster.pods_of(box))


def test_the_pod_goes_though_kubectl_is_set_to_ask_first(box, cluster):
    asking = {"command": "delete", "options": [{"name": "interactive", "default": "true"}]}
    settings = {"apiVersion": "kubectl.config.k8s.io/v1beta1", "kind": "Preference"}
    box.write(box.home / ".kube/kuberc", json.dumps(settings | {"defaults": [asking]}))
    box.create()
    name = cluster.pods_of(box)[0]["metadata"]["name"]
    assert "cancelled" in box.host(f"kubectl delete pod {name} </dev/null").ok()
    box.cordon("stop").ok()
    wait_until(lambda: not cluster.pods_of(box))


def test_a_runtime_class_and_an_image_with_nothing_but_busybox(box, cluster, bare):
    create(cluster, box, "RuntimeClass", "node.k8s.io/v1", handler="plain")
    flags = [*bare, "--image", BUSYBOX, *option("open-network=true")]
    script = "test ! -e /usr/bin/git; whoami > new; cat a.txt"
    assert box.run(script, *flags, *option(f"runtime-class={box.namespace}")).ok() == "one\n"
    assert box.changes() == ["A\tnew"]
    box.cordon("discard").ok()
    box.run("true", *flags, *option("runtime-class=absent")).refused('RuntimeClass "absent"')


def test_a_pull_that_fails_a_quota_and_missing_rights_are_explained(box, cluster, bare):
    box.run("true", *bare, "--image", "127.0.0.1:1/absent:1").refused("cannot pull the image")
    create(cluster, box, "ResourceQuota", "v1", spec={"hard": {"limits.memory": "1Gi"}})
    wait_until(lambda: "used" in cluster.kubectl("get", "quota", "-n", box.namespace, "-ojson"))
    box.run("true", *bare).refused("exceeded quota", "lower --memory")
    cluster.admit(box)
    box.run("true", *bare).refused("cannot list", "kubernetes.yaml")
    assert box.sandboxes() == [] and not list(box.state.glob("containers/*"))


@pytest.mark.parametrize("how", ["deleted", "forced", "evicted"])
def test_a_pod_that_is_taken_away_in_mid_run(box, cluster, how):
    before = tree_of(box.project)
    with box.live("echo 1 > first; rm a.txt", ":", status=None) as run:
        assert box.changes() == ["D\ta.txt", "A\tfirst"]
        name = cluster.pods_of(box)[0]["metadata"]["name"]
        if how == "evicted":
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
            path = f"/api/v1/namespaces/cordon/pods/{name}/eviction"
            cluster.kubectl("create", "--raw", path, "-f-", input=json.dumps(eviction))
        else:
            force = ["--force", "--grace-period=0"] * (how == "forced")
            cluster.kubectl("delete", "pod", name, "--wait=false", *force)
        assert run.wait(60) == 125
        said = run.stderr.read().decode()
    assert ("the Pod was evicted" if how == "evicted" else "the Pod was deleted") in said
    assert box.changes() == ["D\ta.txt", "A\tfirst"] and tree_of(box.project) == before
    assert box.log(event="end")[-1]["outcome"] == "error"


def test_a_mount_that_the_node_adds_is_refused_unless_it_is_named(box, bare):
    result = box.run("echo ran", *bare, *option("open-network=true", "node-mounts=/opt"))
    result.refused("has added /usr", "node-mounts=PATH")
    assert result.out == ""
