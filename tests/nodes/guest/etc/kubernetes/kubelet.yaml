apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
clusterDNS: [10.77.0.1]
clusterDomain: cluster.local
shutdownGracePeriod: 20s
# Nothing but the control plane can reach a guest.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
