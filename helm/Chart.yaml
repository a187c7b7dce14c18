apiVersion: v2
name: queueworker
description: Keeps the nodes of a Kubernetes cluster in order, on Redis and rq
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
