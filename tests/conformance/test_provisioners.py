"""Vagrant, with its Docker provider; and EC2, with the real aws command against moto."""

import base64
import json
import signal
import subprocess
import threading
from contextlib import ExitStack, contextmanager

import pytest
from backends import lack
from box import PYTHON, REPOSITORY, wait_until
from remote_hosts import CLEAN, free_port, make_key, serving, sshd_command, tools_layer

pytestmark = pytest.mark.parametrize("anyone", ["user"], indirect=True)

MOTO = REPOSITORY / "build/engines/moto/bin"
# The real aws command, which fails at one step: before EC2 has acted, or after.
FAILING = f"""#!{PYTHON}
import os, subprocess, sys
step, _, when = os.environ.get("FAULT", "none").partition(":")
is_hit = step in sys.argv
if is_hit and when == "other":
    sys.exit(print("999999999999"))
if not is_hit:
    os.execv("/usr/bin/aws", sys.argv)
if when:
    subprocess.run(["/usr/bin/aws", *sys.argv[1:]], capture_output=True)
sys.exit("made-up failure")
"""


class Cloud:
    """moto boots nothing, so an sshd with the keys of its user data stands in for an instance."""

    def __init__(self, box, endpoint):
        self.box, self.endpoint = box, endpoint
        box.env |= {"AWS_ACCESS_KEY_ID": "made-up", "AWS_SECRET_ACCESS_KEY": "made-up"}
        box.env |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL": endpoint}
        self.defaults = box.write(box.home / ".aws/config", "[default]\nregion = us-east-1\n")
        box.write(box.outside / "bin/aws", FAILING, 0o755)
        box.env["PATH"] = f"{box.outside}/bin:{box.env['PATH']}"
        image = self.ask("describe_images")["Images"][0]["ImageId"]
        options = [f"ami={image}", "login=tester", "start-timeout=20s"]
        options += [f"folder={box.directory(box.root / 'remote')}", "ssh-config=/dev/null"]
        box.write(box.settings, f'backend = "ec2"\nbackend-option = {json.dumps(options)}\n')

    def ask(self, action, **arguments):
        """Through moto's own client library, which starts much faster than the command."""
        code = "import boto3, json, sys; c = boto3.client('ec2', 'us-east-1')\n"
        code += "print(json.dumps(getattr(c, sys.argv[1])(**json.loads(sys.argv[2])), default=str))"
        command = [MOTO / "python", "-c", code, action, json.dumps(arguments)]
        return json.loads(subprocess.run(command, env=self.box.env, stdout=-1, check=True).stdout)

    def instances(self):
        found = self.ask("describe_instances")["Reservations"]
        return [each for reservation in found for each in reservation["Instances"]]

    def groups(self):
        groups = self.ask("describe_security_groups")["SecurityGroups"]
        return [each for each in groups if each["GroupName"] != "default"]

    def is_empty(self):
        states = {each["State"]["Name"] for each in self.instances()}
        return states <= {"terminated"} and not self.groups()

    def settings_of(self, instance):
        reply = self.ask(
            "describe_instance_attribute", InstanceId=instance["InstanceId"], Attribute="userData"
        )
        header, _, body = base64.b64decode(reply["UserData"]["Value"]).decode().partition("\n")
        assert header == "#cloud-config"
        return json.loads(body)

    @contextmanager
    def booting(self, has_its_key=True):
        def boot():
            wait_until(
                lambda: list(self.box.state.glob("machines/ec2/*/address")) or ended.is_set()
            )
            for instance in self.instances():
                if instance["State"]["Name"] != "running":
                    continue
                settings, address = self.settings_of(instance), instance["PublicIpAddress"]
                key, authorized = top / "host", top / "authorized"
                make_key(key)
                if has_its_key:
                    key.write_text(settings["ssh_keys"]["ed25519_private"])
                    key.with_suffix(".pub").unlink()
                authorized.write_text(settings["users"][0]["ssh_authorized_keys"][0])
                subprocess.run(["ip", "address", "add", address, "dev", "lo"], check=True)
                stack.callback(
                    subprocess.run, ["ip", "address", "del", f"{address}/32", "dev", "lo"]
                )
                command = sshd_command(key, authorized, f"ListenAddress={address}:22")
                stack.enter_context(serving(command, 22, address))

        top, ended = self.box.directory(self.box.root / "instance"), threading.Event()
        with ExitStack() as stack:
            thread = threading.Thread(target=boot)
            thread.start()
            try:
                yield
            finally:
                ended.set()
                thread.join()


@pytest.fixture(scope="session")
def moto(installed):
    if not MOTO.exists():
        lack("scripts/need-remote.sh has not been run")
    port = free_port()
    command = [MOTO / "moto_server", "-H", "127.0.0.1", "-p", port]
    with serving(command, port, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def cloud(anyone, moto):
    subprocess.run(
        ["curl", "-sfo/dev/null", "-XPOST", f"{moto}/moto-api/reset"], env=CLEAN, check=True
    )
    return Cloud(anyone, moto)


@pytest.mark.smoke
def test_an_instances_whole_life(anyone, cloud):
    refusal = anyone.run("true")
    assert (
        refusal.status == 125 and "one t3.medium instance" in refusal.err and "--yes" in refusal.err
    )
    assert not cloud.instances() and not cloud.groups()
    with cloud.booting(), anyone.live("echo new > new", ":", "--yes", "--timeout", "30m"):
        [instance], [group] = cloud.instances(), cloud.groups()
        assert "IamInstanceProfile" not in instance and "KeyName" not in instance
        metadata = instance["MetadataOptions"]
        assert (metadata["HttpEndpoint"], metadata["HttpTokens"]) == ("disabled", "required")
        assert {"cordon:owner", "cordon:machine"} < {tag["Key"] for tag in instance["Tags"]}
        assert [each["Encrypted"] for each in cloud.ask("describe_volumes")["Volumes"]] == [True]
        assert [(rule["FromPort"], rule["ToPort"]) for rule in group["IpPermissions"]] == [(22, 22)]
        assert group["IpPermissionsEgress"] == []
        assert "--on-active=3600 systemctl poweroff" in cloud.settings_of(instance)["bootcmd"][0]
        attribute = "instanceInitiatedShutdownBehavior"
        ending = cloud.ask(
            "describe_instance_attribute", InstanceId=instance["InstanceId"], Attribute=attribute
        )
        assert ending["InstanceInitiatedShutdownBehavior"]["Value"] == "terminate"
        assert anyone.json("gc")["machines"] == 0
    assert anyone.changes() == ["A\tnew"] and cloud.is_empty()
    assert not list(anyone.state.glob("machines/ec2/*"))


@pytest.mark.parametrize(
    "fault",
    """describe-instance-types describe-images create-security-group:after
    authorize-security-group-ingress revoke-security-group-egress run-instances instance-running
    modify-instance-metadata-options""".split(),
)
def test_a_failure_at_any_step_leaves_nothing_running(anyone, cloud, fault):
    with cloud.booting():
        result = anyone.run("echo ran", "--yes", env={"FAULT": fault}, timeout=300)
    assert (result.status, result.out) == (125, "") and "made-up failure" in result.err
    assert cloud.is_empty() and not list(anyone.state.glob("machines/ec2/*"))


def test_a_lost_answer_makes_no_second_instance(anyone, cloud):
    with cloud.booting():
        anyone.run("true", "--yes", env={"FAULT": "run-instances:after"}, timeout=300).ok()
    assert len(cloud.instances()) == 1 and cloud.is_empty()


def test_an_instance_with_another_key_or_without_nitro_gets_nothing(anyone, cloud):
    result = anyone.run("true", "--yes", "--backend-option", "instance-type=t2.micro")
    assert result.status == 125 and "not built on Nitro" in result.err and not cloud.instances()
    with cloud.booting(has_its_key=False):
        result = anyone.run("true", "--yes", timeout=300)
    assert result.status == 125 and "Host key verification failed" in result.err
    assert cloud.is_empty() and not list((anyone.root / "remote").iterdir())


@pytest.mark.parametrize("loses_record", [False, True])
def test_gc_finds_the_instance_of_a_killed_run_and_no_other(anyone, cloud, loses_record):
    image = cloud.ask("describe_images")["Images"][0]["ImageId"]
    tags = [
        {"Key": "cordon:owner", "Value": "other"},
        {"Key": "cordon:machine", "Value": "cordon-0"},
    ]
    others = [{"ResourceType": "instance", "Tags": tags}]
    cloud.ask("run_instances", ImageId=image, MinCount=1, MaxCount=1, TagSpecifications=others)
    with anyone.start([anyone.program, "run", "--yes", "true"]) as run:
        wait_until(lambda: list(anyone.state.glob("machines/ec2/*/address")))
        run.send_signal(signal.SIGKILL)
    if loses_record:
        subprocess.run(["rm", "-r", *anyone.state.glob("machines/ec2/*")], check=True)
    cloud.defaults.write_text("[default]\nregion = eu-west-1\n")
    if not loses_record:
        other = anyone.cordon("gc", env={"FAULT": "get-caller-identity:other"}, timeout=300)
        assert "your keys are those of 999999999999" in other.err
    assert anyone.json("gc", timeout=300)["machines"] == 1 and not cloud.groups()
    assert [each["State"]["Name"] for each in cloud.instances()] == ["running", "terminated"]


VAGRANTFILE = """
Vagrant.configure("2") do |config|
  config.vm.provider "docker" do |docker, override|
    override.vm.synced_folder ".", "/opt/synced"
    override.vm.synced_folder "{keys}", "/opt/wanted"
    docker.image = "{name}"
    docker.has_ssh = true
    docker.cmd = {command}
    docker.volumes = ["/usr:/usr:ro", "{keys}:/keys:ro"]
    docker.create_args = ["--network={name}", "--security-opt=seccomp=unconfined",
      "--security-opt=systempaths=unconfined", "--tmpfs=/run/sshd:mode=755", "--tmpfs=/remote:exec",
      "--tmpfs=/tmp"]
  end
  config.ssh.username = "tester"
  config.ssh.private_key_path = "{keys}/key"
  config.ssh.insert_key = false
  config.ssh.forward_agent = true
end
"""


@pytest.mark.smoke
def test_vagrant_runs_a_command_and_leaves_no_machine(anyone):
    """Its client has to be on the daemon's network, where Docker publishes the SSH port."""

    def on_that_network(*command, **options):
        enter = [
            "nsenter",
            "--target=1",
            "--net",
            f"--setuid={anyone.uid}",
            f"--setgid={anyone.gid}",
        ]
        # Vagrant inspects every container for its ports, and fails if another test's has just gone.
        for _ in range(10):
            result = anyone.call([*enter, *command], user=0, group=0, timeout=300, **options)
            if "No such object" not in result.err:
                break
        return result

    name, keys = "cordon-test-box", anyone.directory(anyone.root / "keys")
    for key in ("key", "host"):
        make_key(keys / key)
    anyone.own(keys / "key")
    anyone.call(["docker", "import", "-", name], input=tools_layer()).ok()
    anyone.host(f"docker network create --subnet 10.77.0.0/24 {name}").ok()
    command = json.dumps(sshd_command("/keys/host", "/keys/key.pub"))
    own = anyone.write(
        anyone.root / "Vagrantfile", VAGRANTFILE.format(name=name, keys=keys, command=command)
    )
    run = [anyone.program, "run", "--backend=vagrant", "--backend-option=folder=/remote"]
    run += [f"--backend-option=vagrantfile={own}", "--backend-option=provider=docker"]
    try:
        script = f"test ! -e /vagrant -a ! -e {anyone.outside}; cat a.txt; echo new > new"
        script += "; test ! -e /opt/synced -a -e /opt/wanted/key.pub"
        assert on_that_network(*run, "sh", "-ec", script).ok() == "one\n"
        assert anyone.changes() == ["A\tnew"]
        failure = on_that_network(*run, "--backend-option=folder=/proc/absent", "true")
        assert failure.status == 125 and "/proc/absent" in failure.err
        failure = on_that_network(*run, "--backend-option=provider=absent", "true")
        assert failure.status == 125 and "`vagrant up` says" in failure.err
        assert anyone.host(f"docker ps --all --quiet --filter ancestor={name}").ok() == ""
        assert not list(anyone.state.glob("machines/vagrant/*"))
    finally:
        anyone.host(f"docker network rm {name}")
