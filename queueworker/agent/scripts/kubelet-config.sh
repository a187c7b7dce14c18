# The built-in component kubeletConfig. $1 is the folder in which the agent keeps each config, under its version.
configs=$1
shift
name=90-queueworker.conf
mark='# queueworker: '

fail() {
  echo "$*" >&2
  exit 1
}

kubelet_pid() {
  systemctl show --property=MainPID --value kubelet
}

# A kubelet that has died of its config has no flags to read, so the folder is remembered.
pid=$(kubelet_pid)
if [ "${pid:-0}" != 0 ] && flags=$(tr '\0' '\n' <"/proc/$pid/cmdline") && [ -n "$flags" ]; then
  folder=$(echo "$flags" | sed -n 's/^--config-dir=//p; /^--config-dir$/{n;p;}' | tail -n 1)
  [ -n "$folder" ] || fail "its kubelet has no --config-dir; add that flag, with an empty folder, and restart it"
  mkdir -p "$configs" && echo "$folder" >"$configs/.folder"
elif [ "$1" = apply ]; then
  folder=$(cat "$configs/.folder") || exit
else
  fail "no kubelet runs as kubelet.service"
fi

case $1 in
  version)
    version=$(sed -n "1s/^$mark//p" "$folder/$name" 2>/dev/null)
    echo "${version:-local}"
    ;;
  apply)
    if [ "$2" = local ]; then
      rm -f "$folder/$name"
    else
      { echo "$mark$2" && cat "$configs/$2"; } >"$folder/$name.new" && mv "$folder/$name.new" "$folder/$name" || exit
    fi
    systemctl reset-failed kubelet
    systemctl restart kubelet || exit
    pid=$(kubelet_pid)
    sleep 20
    [ "$pid" != 0 ] && [ "$pid" = "$(kubelet_pid)" ] && exit
    journalctl --unit=kubelet --output=cat --lines=200 | grep -i 'failed\|error' | tail -n 3 | cut -c 1-300
    fail "the kubelet does not stay up with this config"
    ;;
esac
