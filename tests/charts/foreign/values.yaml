replicas: 1
# What the controller may do everywhere.
clusterRole: system:kube-controller-manager
container: {}
volumes: []
podAnnotations: {}
