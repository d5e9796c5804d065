#!/bin/bash
# Runs a cluster of one node until engines.sh ends: etcd, the API server, the scheduler, the
# controllers, a kubelet and containerd. It has a network of its own with no route out, and its API
# is at /run/kube/api.sock. Usage, inside engines.sh: kubernetes.sh PROGRAMS IMAGE-ARCHIVE...
set -euo pipefail

[[ ${CORDON_TEST_ENGINES-} ]] || { echo "run this through engines.sh" >&2 && exit 2; }
here=$(dirname "$(readlink -f "$0")")
readonly work=/var/lib/containerd/kube shared=/run/kube node=10.99.0.1

if [[ ${KUBE_STEP-} != inside ]]; then
  exec nsenter --target 1 --mount env -i CORDON_TEST_ENGINES=1 KUBE_STEP=inside HOME=$work \
    PATH="$1:/usr/sbin:/usr/bin:/sbin:/bin" unshare --net --mount "$here/kubernetes.sh" "$@"
fi
shift

serve() { "$@" </dev/null >"$(basename "$1").log" 2>&1 & }

await() {
  for _ in {1..600}; do
    "$@" >/dev/null 2>&1 && return
    sleep 0.2
  done
  echo "it never succeeded: $*" >&2
  tail -n 5 ./*.log >&2
  exit 1
}

write_kubeconfig() {
  cat >"$shared/$1" <<EOF
apiVersion: v1
kind: Config
current-context: test
clusters: [{name: test, cluster: {server: "https://127.0.0.1:6443", certificate-authority: $shared/tls.crt}}]
users: [{name: $1, user: {token: made-up-$1}}]
contexts: [{name: test, context: {cluster: test, user: $1, namespace: cordon}}]
EOF
  echo "made-up-$1,$1,$1,$2" >>tokens.csv
}

# The kubelet would write three of the whole machine's settings. It finds plain files there.
isolate() {
  local part
  for part in kernel vm fs; do mount --bind -o ro "/proc/sys/$part" "/proc/sys/$part"; done
  echo 1 >one && echo 10 >ten
  mount --bind one /proc/sys/vm/overcommit_memory
  mount --bind ten /proc/sys/kernel/panic
  mount --bind one /proc/sys/kernel/panic_on_oops
  mount -t tmpfs none /var/log
  mount --make-rshared /
  ip link set lo up
  ip address add $node/32 dev lo
}

# With the default runtime, each container has this machine's /usr, so no image of the tools is needed.
start_containerd() {
  ctr oci spec | /usr/bin/python3 -c '
import json, sys
spec = json.load(sys.stdin)
spec["mounts"].append({"destination": "/usr", "type": "bind", "source": "/usr", "options": ["bind", "ro"]})
spec["process"].pop("rlimits")
json.dump(spec, sys.stdout)' >tools.json
  mkdir cni
  cat >cni/10-test.conflist <<EOF
{"cniVersion": "1.0.0", "name": "test", "plugins": [{"type": "ptp",
 "ipam": {"type": "host-local", "dataDir": "$work/ipam", "ranges": [[{"subnet": "10.88.0.0/16"}]]}}]}
EOF
  cat >containerd.toml <<EOF
version = 2
root = "$work/root"
state = "$shared/state"
grpc.address = "$shared/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "test.invalid/pause:1"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {bin_dir = "/usr/lib/cni", conf_dir = "$work/cni"}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes]
runc = {runtime_type = "io.containerd.runc.v2", base_runtime_spec = "$work/tools.json"}
plain = {runtime_type = "io.containerd.runc.v2"}
runsc = {runtime_type = "io.containerd.runsc.v1"}
EOF
  serve containerd --config containerd.toml
  await test -S $shared/containerd.sock
  for archive in "$@"; do
    ctr --address $shared/containerd.sock --namespace k8s.io image import "$archive" >/dev/null
  done
}

start_control_plane() {
  openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -keyout tls.key \
    -addext "subjectAltName=IP:127.0.0.1,IP:$node,DNS:kubernetes.default.svc" -out $shared/tls.crt 2>/dev/null
  write_kubeconfig admin system:masters
  write_kubeconfig tester cordon-users
  serve etcd --data-dir etcd --unsafe-no-fsync
  serve kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1 \
    --advertise-address $node --tls-cert-file $shared/tls.crt --tls-private-key-file tls.key \
    --token-auth-file tokens.csv --authorization-mode RBAC --service-account-key-file tls.key \
    --service-account-signing-key-file tls.key --service-account-issuer https://test.invalid \
    --service-cluster-ip-range 10.96.0.0/24 --kubelet-client-certificate $shared/tls.crt \
    --kubelet-client-key tls.key --kubelet-preferred-address-types InternalIP
  serve socat "UNIX-LISTEN:$shared/api.sock,fork,backlog=256" TCP:127.0.0.1:6443,nodelay
  # For a client in a Pod, at the address of that Pod's gateway.
  serve socat TCP-LISTEN:443,fork,nodelay TCP:127.0.0.1:6443,nodelay
}

start_node() {
  await kubectl get --raw /readyz
  serve kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
  serve kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 \
    --controllers serviceaccount,resourcequota,nodelifecycle,podgc,deployment,replicaset \
    --controllers persistentvolume-binder,root-ca-cert-publisher --root-ca-file $shared/tls.crt \
    --flex-volume-plugin-dir volumes
  cat >kubelet.yaml <<EOF
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$shared/containerd.sock
address: $node
authentication: {anonymous: {enabled: false}, webhook: {enabled: false}, x509: {clientCAFile: $shared/tls.crt}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
cgroupRoot: /
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
makeIPTablesUtilChains: false
maxOpenFiles: 20000
resolvConf: ""
podLogsDir: $work/logs
volumePluginDir: $work/volumes
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
EOF
  serve kubelet --config kubelet.yaml --kubeconfig "$KUBECONFIG" --root-dir $work/kubelet \
    --cert-dir $work/pki --node-ip $node --hostname-override node
  kubectl apply --validate=false --filename "$here/../../packaging/kubernetes.yaml" >/dev/null
  await kubectl wait --for=condition=Ready --timeout=1s node/node
  await kubectl get serviceaccount default
  # shellcheck disable=SC2016 # the inner shell expands it
  await sh -c 'test -z "$(kubectl get node node --output "jsonpath={.spec.taints}")"'
}

umask 022
mkdir -p $work $shared
cd $work
export KUBECONFIG=$shared/admin
isolate
start_control_plane
start_containerd "$@"
start_node
serve /usr/bin/python3 "$here/network_plugin.py"
touch $shared/ready
wait
