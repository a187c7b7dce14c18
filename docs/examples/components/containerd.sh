#!/bin/sh
# One package of Debian or Ubuntu, for `versions: {containerd: "1.7.28-0ubuntu1"}`.
# For another package, change the next two lines.
package=containerd
service=containerd
set -eu
export DEBIAN_FRONTEND=noninteractive
kept=${DPKG_ROOT-}/var/cache/queueworker/$package

installed() {
  dpkg-query --show --showformat='${Version}' "$package"
}

download() {
  [ ! -d "$kept/$1" ] || return 0
  rm -rf "$kept/next" && mkdir -p "$kept/next"
  (cd "$kept/next" && apt-get download "$package=$1")
  mv "$kept/next" "$kept/$1"
}

install() {
  apt-get install -y -o DPkg::Lock::Timeout=300 -o Dpkg::Options::=--force-confold \
    --allow-downgrades --allow-change-held-packages "$@"
}

case $1 in
  version)
    installed
    ;;
  prepare)
    # A way back that needs the network is none, so the present version is kept too.
    apt-get update
    download "$(installed)"
    download "$2"
    install --download-only "$kept/$2"/*.deb
    ;;
  apply)
    dpkg --configure -a || true # An interrupted upgrade must not keep the old version out.
    install "$kept/$2"/*.deb
    apt-mark hold "$package"
    systemctl restart "$service"
    ;;
  verify)
    systemctl is-active "$service"
    ;;
esac
