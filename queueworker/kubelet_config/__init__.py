"""What `config assign` and policies share: checking a kubelet's config, and its records on a Node."""
