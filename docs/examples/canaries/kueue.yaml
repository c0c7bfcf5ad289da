checks:
  - canary:
      apiVersion: batch/v1
      kind: Job
      metadata: {labels: {kueue.x-k8s.io/queue-name: main}}    # a LocalQueue of yours
      spec:
        suspend: true
        parallelism: 0                   # it is admitted, and starts no pod
        template: {spec: {restartPolicy: Never, containers: [{name: main, image: IMAGE}]}}
    namespace: batch
    expect: {spec.suspend: false}
    within: 30s
