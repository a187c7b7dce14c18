#!/bin/sh
# The kubelet of a kubeadm node on Debian or Ubuntu, for `versions: {kubelet: v1.34.3}`.
# apt must list the repositories of both the new and the present minor version.
set -eu
export DEBIAN_FRONTEND=noninteractive
kept=${DPKG_ROOT-}/var/cache/queueworker/kubelet
settings=${DPKG_ROOT-}/var/lib/kubelet

running() {
  pid=$(systemctl show --property=MainPID --value kubelet)
  "/proc/$pid/exe" --version | sed 's/^Kubernetes //'
}

download() {
  [ ! -d "$kept/$1" ] || return 0
  rm -rf "$kept/next" && mkdir -p "$kept/next"
  (cd "$kept/next" && apt-get download "kubeadm=${1#v}-*" "kubelet=${1#v}-*" "kubectl=${1#v}-*")
  mv "$kept/next" "$kept/$1"
}

install() {
  apt-get install -y -o DPkg::Lock::Timeout=300 --allow-downgrades --allow-change-held-packages "$@"
  apt-mark hold kubeadm kubelet kubectl
}

case $1 in
  version)
    running
    ;;
  prepare)
    # A way back that needs the network is none, so the present version is kept too.
    present=$(running)
    apt-get update
    download "${present:?no kubelet runs}"
    download "$2"
    apt-get install -y --download-only --allow-downgrades --allow-change-held-packages "$kept/$2"/*.deb
    cp "$settings/config.yaml" "$settings/kubeadm-flags.env" "$kept/$present"
    ;;
  apply)
    dpkg --configure -a || true # An interrupted upgrade must not keep the old version out.
    install "$kept/$2"/kubeadm_*.deb
    # An older kubeadm refuses a newer cluster, so going back restores what it wrote.
    if [ -e "$kept/$2/config.yaml" ]; then
      cp "$kept/$2/config.yaml" "$kept/$2/kubeadm-flags.env" "$settings"
    else
      kubeadm upgrade node
    fi
    install "$kept/$2"/kubelet_*.deb "$kept/$2"/kubectl_*.deb
    systemctl daemon-reload
    systemctl restart kubelet
    ;;
  verify)
    systemctl is-active kubelet
    ;;
esac
