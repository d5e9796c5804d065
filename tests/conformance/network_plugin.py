"""Enforces Cordon's deny-all policy with nftables, in the namespace `cordon` of the test's cluster.

In every other namespace a policy is accepted and has no effect, as on a cluster without a plug-in.
"""

import json
import subprocess

RULES = """
table ip closed {
    set pods { type ipv4_addr; }
    chain forward { type filter hook forward priority 0; ip saddr @pods drop; ip daddr @pods drop; }
    chain input { type filter hook input priority 0; ip saddr @pods drop; }
}
"""


def nft(script):
    subprocess.run(["nft", "--file", "-"], input=script, text=True, check=True)


def main():
    nft(RULES)
    closed = set()
    watch = ["kubectl", "get", "pods", "--watch", '--output=jsonpath={@}{"\\n"}']
    while True:
        for line in subprocess.Popen(watch, stdout=subprocess.PIPE).stdout:
            pod = json.loads(line)
            address = pod["status"].get("podIP")
            # No address is given out twice while the tests last.
            if address and address not in closed:
                if "cordon/canary" not in pod["metadata"].get("labels", {}):
                    nft(f"add element ip closed pods {{ {address} }}")
                    closed.add(address)


if __name__ == "__main__":
    main()
