#!/bin/bash
# The first process of a one-node cluster. cluster.py starts it in fresh user, network, PID and
# mount namespaces, in a folder that holds bin/ and the configuration. When it ends, so does
# everything else, and the host's routes, firewall and sysctls are as they were.
set -euo pipefail
here=$PWD
address=$1 pod_range=$2
export HOME=$here KUBECONFIG=$here/kubeconfig PATH=$here/bin:/usr/sbin:/usr/bin:/sbin:/bin
# The node has more memory to spare than CPU. Pods do not inherit this.
export GOGC=400

# Linux may share the CPU among process sessions first (autogroup), and each container is one. Without
# its own, a daemon would split a single container's share with all the others.
daemon() { setsid "$@" &>>"logs/$1.log" & }

await() {
  local deadline=$((SECONDS + 180))
  until "$@" &>logs/await.log; do
    ((SECONDS < deadline)) || { cat logs/await.log; exit 1; }
    sleep 0.3
  done
}

isolate() {
  mount --make-rshared /
  for folder in /opt /run /var/lib /var/log; do mount -t tmpfs scratch "$folder"; done
  # /sys would otherwise list the host's network devices.
  mount -t sysfs fresh /mnt
  mount --rbind /mnt/class/net /sys/class/net
  hostname node
  ip -batch - <<LINKS
link set lo up
link add uplink type bridge
address add $address/24 dev uplink
link set uplink up
route add default dev uplink
LINKS
  echo 1 >/proc/sys/net/ipv4/ip_forward
}

# Tests stage an outage by creating the file `outage` and killing the process in api.pid.
keep_api_up() {
  while true; do
    if [[ ! -e outage ]]; then
      setsid kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address=$address \
        --service-cluster-ip-range=10.96.0.0/16 --enable-aggregator-routing \
        --enable-priority-and-fairness=false \
        --authorization-mode=RBAC --token-auth-file=tokens.csv --client-ca-file=pki/ca.crt \
        --tls-cert-file=pki/apiserver.crt --tls-private-key-file=pki/apiserver.key \
        --service-account-issuer=https://kubernetes.default.svc \
        --service-account-key-file=pki/sa.pub --service-account-signing-key-file=pki/sa.key \
        --kubelet-preferred-address-types=InternalIP \
        --kubelet-client-certificate=pki/apiserver-kubelet-client.crt \
        --kubelet-client-key=pki/apiserver-kubelet-client.key \
        --requestheader-client-ca-file=pki/front-proxy-ca.crt \
        --requestheader-username-headers=X-Remote-User \
        --proxy-client-cert-file=pki/front-proxy-client.crt \
        --proxy-client-key-file=pki/front-proxy-client.key &
      echo $! >api.pid
      wait $! || true
    fi
    sleep 0.2
  done
}

# Tests restart kubelet by ending the process in kubelet.pid.
keep_kubelet_up() {
  while true; do
    # Without a least age, garbage collection counts a container that is about to start as a dead
    # one. It then removes the one before, with its log and its place in the Pod's status.
    setsid kubelet --kubeconfig="$KUBECONFIG" --config=kubelet.json --node-ip=$address \
      --minimum-container-ttl-duration=20s &
    echo $! >kubelet.pid
    wait $! || true
    sleep 0.2
  done
}

isolate
kubeadm init phase certs all --config kubeadm.yaml
daemon etcd --data-dir=/var/lib/etcd --unsafe-no-fsync
# Pods inherit the niceness, which protects the API server where there are no autogroups.
nice -n 5 containerd --config containerd.toml &>>logs/containerd.log &
keep_api_up &>>logs/kube-apiserver.log &
await ctr version
ctr --namespace k8s.io images import images.tar
await kubectl get --raw /readyz
daemon kube-controller-manager --kubeconfig=kubeconfig --leader-elect=false --kube-api-qps=100 \
  --node-monitor-grace-period=10m --root-ca-file=pki/ca.crt --service-account-private-key-file=pki/sa.key
daemon kube-scheduler --kubeconfig=kubeconfig --leader-elect=false
keep_kubelet_up &>>logs/kubelet.log &
daemon kube-proxy --kubeconfig=kubeconfig --cluster-cidr=$pod_range --conntrack-max-per-core=0 \
  --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0
await kubectl wait --for=condition=Ready --timeout=2s node/node
await kubectl get serviceaccount/default
touch up

# The test run holds this lock, so the cluster ends with it, however it ends.
flock --shared lifeline true
