# The guest node-N has the address 10.77.0.1N, and its pods have 10.244.N.0/24. The bridge routes between them.
name=$(uname -n)
number=${name#node-}
modprobe -a br_netfilter overlay virtio_net
echo 1 >/proc/sys/net/ipv4/ip_forward
ip link set eth0 up
ip address replace "10.77.0.1$number/24" dev eth0
ip route replace default via 10.77.0.1
mkdir -p /etc/cni/net.d
cat >/etc/cni/net.d/pods.conf <<END
{"cniVersion": "1.0.0", "name": "pods", "type": "bridge", "isDefaultGateway": true, "hairpinMode": true,
 "ipam": {"type": "host-local", "subnet": "10.244.$number.0/24", "dataDir": "/run/cni-addresses"}}
END
