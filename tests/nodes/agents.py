"""The chart's values for the agents. Scenarios share them, since new pods take a minute."""

# It appends to a file, so a second run would show.
SLOW_ACTION = "echo started >>/var/tmp/action; until test -e /var/tmp/finish; do sleep 1; done; echo all done"
KUBELET = """case $1 in
  version) "/proc/$(systemctl show --property=MainPID --value kubelet)/exe" --version | cut -d' ' -f2 ;;
  prepare) test -x "/opt/kubernetes/$2/kubelet" ;;
  apply) ln -sf "/opt/kubernetes/$2/kubelet" /usr/bin/kubelet && systemctl restart kubelet ;;
  verify) systemctl is-active kubelet ;;
esac
"""
FIREWALL = """case $1 in
  version) tail -n 1 /var/tmp/firewall 2>/dev/null || echo open ;;
  apply)
    echo "$2" >>/var/tmp/firewall
    if [ "$2" = shut ]; then ip link set eth0 down; else sh /etc/network.sh; fi ;;
esac
"""
FOR_REBOOTS = {"period": "30s", "actions": {"patch": SLOW_ACTION}}
# A look at three components keeps a guest busy for 15 s, and one follows each action anyway.
FOR_UPGRADES = {"period": "10m", "components": {"kubelet": KUBELET, "firewall": FIREWALL}}
