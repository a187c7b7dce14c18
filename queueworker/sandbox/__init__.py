"""A real etcd, kube-apiserver and Redis on loopback, for the demo, the tests and the benchmarks."""
