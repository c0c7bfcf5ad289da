apiVersion: batch/v1
kind: Job
metadata:
  name: canary
  namespace: batch
  labels: {kueue.x-k8s.io/queue-name: main}    # a LocalQueue of yours
spec:
  suspend: true
  parallelism: 0                               # Kueue admits the Job, and it starts no pod
  template: {spec: {restartPolicy: Never, containers: [{name: main, image: unused}]}}
