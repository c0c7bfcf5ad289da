# The keys and choices that this release has added.
checks:
  - {phase: a, guess: true}
  - {crd: tasks.example.com/v1, guess: true}
  - {lease: "*", among: [one, two], guess: false}
  - {http: "http://:8081/readyz", guess: true}
  - {tls: 9443, guess: true}
  - {access: pods, verbs: [list], guess: true}
  - {progress: "http://:8080/metrics", guess: true}
  - {finalizer: example.com/cleanup, resource: tasks.example.com, guess: true}
  - objects: widgets.example.com/v1
    name: objects
    also: [gadgets.example.com/v1]
    owns: [deployments.apps/v1, pods/v1]
    namespaces: ["*"]
    within: 30s
    leaderOnly: false
    onFailure: warn
    guess: false
  - webhook: 9443
    name: answers
    configurations: [one, two]
    conversions: [widgets.example.com]
    leaderOnly: false
    onFailure: gate
    guess: false
---
checks:
  - {lease: lock, handover: cooperative}
  - {canary: {apiVersion: v1, kind: ConfigMap}, expect: {data.seen: "yes"}, guess: false}
