"""What a policy needs in the cluster, as manifests. The library chart renders the same."""
