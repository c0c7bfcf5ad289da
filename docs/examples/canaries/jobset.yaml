apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: canary
spec:
  replicatedJobs:
    - name: job
      template:
        spec:
          parallelism: 0
          completions: 0    # the Job is complete at once, and starts no pod
          template: {spec: {restartPolicy: Never, containers: [{name: main, image: unused}]}}
