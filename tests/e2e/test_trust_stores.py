"""Real clients trust the sandbox's CA and the user's own, for one run, with no steps."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from box import tree_of
from images import Layout, busybox, directory, file, link, tar

VALUE = "made-up-value-4711"
PLAIN = ("--allow", "api.test")
OPENED = (*PLAIN, "--secret", "KEY@api.test")
SYSTEM_BUNDLE = Path("/etc/ssl/certs/ca-certificates.crt")

GET_JAVA = """class Get { public static void main(String[] given) throws Exception {
    java.net.URLConnection it = new java.net.URL("https://api.test/").openConnection();
    it.setRequestProperty("Authorization", "Bearer " + given[0]);
    System.out.write(it.getInputStream().readAllBytes());
    System.out.flush();
} }"""
CHROMIUM = (
    "chromium --headless --no-sandbox --disable-gpu --disable-quic --no-first-run"
    " --disable-background-networking --disable-component-update --user-data-dir=/tmp/profile"
)
# The page's own request has the placeholder in a header.
PAGE = """<script>const request = new XMLHttpRequest();
request.open("GET", "/keyed", false);
request.setRequestHeader("Authorization", "Bearer " + location.hash.slice(1));
request.send(); document.write(request.responseText.toUpperCase())</script>"""
BROWSE = f'{CHROMIUM} --dump-dom "https://api.test/files/page.html#$KEY"'
CURL = 'curl -sS -H "Authorization: Bearer $KEY" https://api.test/'


@pytest.fixture
def company(box, internet):
    """A host whose user names the test servers' CA, beside the system's."""
    box.env |= {"KEY": VALUE, "CURL_CA_BUNDLE": str(internet.roots)}
    box.write("Get.java", GET_JAVA)
    (internet.directory / "files").mkdir(exist_ok=True)
    (internet.directory / "files/page.html").write_text(PAGE)
    return box


def got_the_key(internet):
    return internet.headers[-1]["Authorization"] == f"Bearer {VALUE}"


def certificates_in(text):
    return re.findall("-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", text, re.DOTALL)


@pytest.mark.parametrize("java", ["java", "env -i java"], ids=["variables", "cleared"])
def test_java_sends_a_secret(company, internet, java):
    assert company.run(f"{java} Get.java $KEY", *OPENED).ok() == "hello\n"
    assert got_the_key(internet)


def test_java_needs_the_store_and_keeps_the_users_options(company, internet):
    company.write("cacerts", Path("/etc/ssl/certs/java/cacerts").read_bytes())
    control = company.run("java -Djavax.net.ssl.trustStore=cacerts Get.java $KEY", *OPENED)
    assert "PKIX path building failed" in control.err and internet.requests == []
    script = (
        "echo $JAVA_TOOL_OPTIONS; keytool -list -storepass changeit -keystore /run/cordon/*.p12"
    )
    listed = company.run(script, *OPENED, "--env", "JAVA_TOOL_OPTIONS=-Da=b").ok()
    assert listed.startswith("-Djavax.net.ssl.trustStore=/run/cordon/trust.p12 -Da=b\n")
    system = set(certificates_in(SYSTEM_BUNDLE.read_text()))
    assert listed.count("trustedCertEntry") == len(system) + 2


def test_chromium_sends_a_secret_in_a_home_that_it_has_used(company, internet):
    del company.env["CURL_CA_BUNDLE"]
    control = company.run(BROWSE, *PLAIN)
    assert "ERR_CERT_AUTHORITY_INVALID" in control.out + control.err and internet.requests == []
    company.env["CURL_CA_BUNDLE"] = str(internet.roots)
    assert "HELLO" in company.run(BROWSE, *OPENED).ok()
    assert f"Bearer {VALUE}" in [headers["Authorization"] for headers in internet.headers]


def test_the_users_ca_counts_in_java_and_chromium_without_opened_tls(company, internet):
    # With the system's bundle as well, Chromium's store has many pages.
    company.env["REQUESTS_CA_BUNDLE"] = company.env["CURL_CA_BUNDLE"]
    company.env["CURL_CA_BUNDLE"] = str(SYSTEM_BUNDLE)
    result = company.run(f"java Get.java none; {BROWSE}", *PLAIN).ok()
    assert result.startswith("hello\n") and "HELLO" in result


def test_nss_keeps_its_own_database_and_no_run_leaves_its_ca(company):
    listing = "certutil -d sql:$HOME/.pki/nssdb -L -h all"
    add = "certutil -d sql:$HOME/.pki/nssdb -A -n mine -t C,, -i mine.pem"
    company.write("mine.pem", certificates_in(SYSTEM_BUNDLE.read_text())[0])
    first = company.run(f"{add}; {listing}; cat /run/cordon/ca.pem", *OPENED).ok()
    assert len(re.findall("Cordon .* C,,", first)) == 2
    later = company.run(listing).ok()
    assert "mine" in later and "Cordon" not in later
    line = certificates_in(first)[0].splitlines()[-3].encode()
    for path in (company.state / "sandboxes").rglob("*"):
        if path.is_file() and not path.is_symlink():
            assert line not in path.read_bytes() and b"Cordon sandbox" not in path.read_bytes()
    assert not (company.home / ".pki").exists()


def test_chromiums_store_is_a_sound_database(company):
    company.env["PIP_CERT"] = str(SYSTEM_BUNDLE)
    code = """import sqlite3
store = sqlite3.connect("file:/run/cordon/cert9.db?mode=ro", uri=True)
print(*store.execute("pragma integrity_check").fetchone())
print(*store.execute("select count(distinct id) from nssPublic where a11 not null").fetchone())"""
    count = len(set(certificates_in(SYSTEM_BUNDLE.read_text()))) + 2
    assert company.python(code, *OPENED).ok() == f"ok\n{count}\n"
    assert company.python(code, *PLAIN).ok() == f"ok\n{count - 1}\n"


VARIABLES = """NODE_EXTRA_CA_CERTS CURL_CA_BUNDLE REQUESTS_CA_BUNDLE SSL_CERT_FILE SSL_CERT_DIR
    GIT_SSL_CAINFO AWS_CA_BUNDLE PIP_CERT CARGO_HTTP_CAINFO""".split()


@pytest.mark.parametrize("variable", VARIABLES)
def test_each_variable_counts_inside_and_for_the_gateway(user, internet, variable):
    user.env["KEY"] = VALUE
    key = (internet.directory / "company.key").read_text()
    disguised = key.replace("PRIVATE KEY", "CERTIFICATE")
    path = user.write(user.outside / "ours/ca.pem", key + internet.roots.read_text() + disguised)
    named = {variable: str(path.parent if variable == "SSL_CERT_DIR" else path)}
    assert user.run(CURL, *PLAIN).status == 60
    assert "not trusted" in user.run(CURL, *OPENED).err and internet.requests == []
    node = "node -e 'fetch(`https://api.test`)'"
    assert user.run(f"{node}; env -i {CURL}", *PLAIN, env=named).ok() == "hello\n"
    assert user.run(CURL, *OPENED, env=named).ok() == "hello\n" and got_the_key(internet)
    inside = user.run("cat $SSL_CERT_FILE $NODE_EXTRA_CA_CERTS", *PLAIN, env=named).ok()
    assert key.splitlines()[1] not in inside
    keeps_systems = certificates_in(SYSTEM_BUNDLE.read_text())[0] in inside
    assert keeps_systems == (variable != "SSL_CERT_FILE")


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "SSL_CERT_DIR"])
@pytest.mark.parametrize("place", ["workspace", "link", "written", "clone"])
def test_a_file_that_others_may_have_written_does_not_count_for_the_gateway(
    user, internet, variable, place
):
    user.env["KEY"] = VALUE
    path = user.write(user.outside / "ours/ca.pem", internet.roots.read_text())

    def naming(path):
        return {variable: str(path.parent if variable == "SSL_CERT_DIR" else path)}

    assert user.run(CURL, *OPENED, env=naming(path)).ok() == "hello\n"
    internet.reset()
    if place == "workspace":
        path = user.write("ours/ca.pem", path.read_text())
    elif place == "link":
        path = user.link("ours", path.parent) / path.name
    elif place == "written":
        user.run(":", "--rw", path.parent).ok()
    else:
        user.host("git init -q", cwd=path.parent).ok()
    result = user.run(CURL, *OPENED, env=naming(path))
    assert "not for the gateway" in result.err and "not trusted" in result.err
    assert internet.requests == []
    assert user.run(CURL, *PLAIN, env=naming(path)).ok() == "hello\n"


def test_a_ca_that_is_taken_out_of_the_file_stops_counting(user, internet):
    path = user.write(user.outside / "ca.pem", internet.roots.read_text())
    user.env |= {"KEY": VALUE, "PIP_CERT": str(path)}
    for _ in range(3):
        assert user.run(CURL, *OPENED).ok() == "hello\n"
    [cached] = (user.state / "cache/roots").iterdir()
    cached.write_bytes(cached.read_bytes()[:1000])
    assert user.run(CURL, *OPENED).ok() == "hello\n"
    path.write_text(certificates_in(SYSTEM_BUNDLE.read_text())[0])
    assert "not trusted" in user.run(CURL, *OPENED).err


def test_a_variable_that_names_nothing_is_reported(user):
    assert "PIP_CERT is ignored" in user.run(":", *PLAIN, env={"PIP_CERT": "/absent"}).err
    user.run(":", *PLAIN, env={"SSL_CERT_FILE": "/absent"}).refused("SSL_CERT_FILE", "/absent")
    decoy = str(user.outside / "decoy")
    user.run(":", *PLAIN, env={"SSL_CERT_FILE": decoy}).refused("holds no certificate")


def with_libraries(program):
    listed = subprocess.run(["ldd", program], capture_output=True, text=True, check=True).stdout
    paths = [program, *re.findall(r"(/\S+) \(0x", listed)]
    return [file(path[1:], Path(path).read_bytes(), mode=0o755) for path in paths]


# The file that each distribution's programs read, and the links that lead to it.
DISTRIBUTIONS = {
    "debian": ("etc/ssl/certs/ca-certificates.crt", []),
    "fedora": (
        "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
        ["etc/pki/tls/certs/ca-bundle.crt", "etc/pki/tls/cert.pem"],
    ),
    "alpine": ("etc/ssl/certs/ca-certificates.crt", ["etc/ssl/cert.pem"]),
    "opensuse": ("var/lib/ca-certificates/ca-bundle.pem", ["etc/ssl/ca-bundle.pem"]),
}
IMAGE = ("--image", "test")


def import_image(box, *entries, **settings):
    layer = tar(*busybox(), *with_libraries(shutil.which("openssl")), *entries)
    box.cordon("image", "import", Layout(box).add(layer, **settings), "test").ok()


def asking(*options):
    request = r"GET / HTTP/1.0\r\nHost: api.test\r\nAuthorization: Bearer %s\r\n\r\n"
    client = "env -i /usr/bin/openssl s_client -quiet -verify_return_error -connect api.test:443"
    return f"printf '{request}' $KEY | {client} {' '.join(options)} | tail -1"


@pytest.mark.parametrize("name", DISTRIBUTIONS)
@pytest.mark.parametrize("who", [(), ("--user", "root")], ids=["user", "root"])
def test_an_images_own_bundle_has_the_ca_for_one_run(company, internet, name, who):
    bundle, links = DISTRIBUTIONS[name]
    own = (internet.directory / "server.pem").read_text()
    import_image(company, file(bundle, own.encode()), *(link(each, "/" + bundle) for each in links))
    shared = tree_of(company.state / "images")
    path = "/" + (links or [bundle])[0]
    script = f"{asking('-no-CApath', '-no-CAstore', '-CAfile', path)}; cat {path}"
    result = company.run(script, *IMAGE, *who, *OPENED).ok()
    assert result.startswith("hello\n") and own in result and got_the_key(internet)
    later = company.run(f"cat {path}; ls /{Path(bundle).parent}", *IMAGE, *who).ok()
    assert later == f"{own}{Path(bundle).name}\n"
    assert tree_of(company.state / "images") == shared


def test_an_image_without_a_bundle_gets_one_and_its_cas_stay_inside(company, internet):
    hashed = "var/lib/ca-certificates/openssl"
    import_image(
        company, directory(hashed), directory("opt/jdk/lib/security"), env=["JAVA_HOME=/opt/jdk"]
    )
    script = "; ".join(
        [
            asking("-no-CApath", "-CAfile", str(SYSTEM_BUNDLE)),
            asking("-no-CAfile", "-no-CAstore", "-CApath", "/" + hashed),
            "cmp /opt/jdk/lib/security/jssecacerts /run/cordon/trust.p12",
        ]
    )
    assert company.run(script, *IMAGE, *OPENED).ok() == "hello\nhello\n"
    assert company.run("find /etc/ssl /var/lib /opt -type l || :", *IMAGE).ok() == ""

    del company.env["CURL_CA_BUNDLE"]
    internet.reset()
    import_image(company, file(str(SYSTEM_BUNDLE)[1:], internet.roots.read_bytes()))
    result = company.run(asking("-CAfile", str(SYSTEM_BUNDLE)), *IMAGE, *OPENED, "--rm")
    assert "not trusted" in result.err and internet.requests == []


def test_root_in_an_image_can_replace_the_bundle(company):
    import_image(company, file(str(SYSTEM_BUNDLE)[1:], b"old\n"))
    flags = (*IMAGE, "--user", "root")
    company.run(
        f"cd {SYSTEM_BUNDLE.parent}; echo new > n; mv -f n {SYSTEM_BUNDLE}", *flags, *OPENED
    ).ok()
    assert "BEGIN" in company.run(f"cat {SYSTEM_BUNDLE}", *flags, *OPENED).ok()
    assert company.run(f"cat {SYSTEM_BUNDLE}", *flags).ok() == "new\n"
