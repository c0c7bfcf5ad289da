# Policies that use every key and every choice of the release's schema. A test holds them to that.
checks:
  - {phase: a, name: first, leaderOnly: true, onFailure: restart}
  - {crd: tasks.example.com/v1, fields: [spec.timeout], name: b, leaderOnly: true, onFailure: warn}
  - lease: lock
    name: c
    leaderOnly: false
    onFailure: unready
    namespace: locks
    holder: "{pod}.*"
    require: any
    grace: 1m30s
    handover: forced
    probation: 500ms
  - http: https://127.0.0.1:8081/readyz?verbose
    name: d
    leaderOnly: true
    onFailure: restart
    contains: ok
    headers: {X-Probe: "yes"}
  - {tls: 9443, webhook: hooks, name: e, leaderOnly: true, onFailure: restart}
  - {tls: 8443, apiService: v1.example.com}
  - {access: pods/log, verbs: [get], namespaces: [a, b], name: f, leaderOnly: true, onFailure: warn}
  - progress: http://127.0.0.1:8080/metrics
    name: g
    leaderOnly: false
    onFailure: restart
    within: 2m
    metrics: {depth: waiting, done: ended, running: longest, errors: failed, queueLabel: queue}
  - finalizer: example.com/cleanup
    name: h
    leaderOnly: false
    onFailure: unready
    resource: tasks.example.com
    within: 1h
    namespaces: ["*"]
  - canary: {apiVersion: example.com/v1, kind: Task, spec: {pod: {}}}
    name: i
    leaderOnly: true
    onFailure: warn
    expect: {status.phase: Succeeded}
    within: 30s
    resource: chores
    namespace: "*"
---
checks:
  - {lease: lock, require: leader}
---
# The defaults of every kind.
checks:
  - phase: a
  - crd: tasks.example.com/v1
  - {lease: lock, handover: cooperative}
  - http: http://127.0.0.1:8081/readyz
  - tls: 9443
  - {access: pods, verbs: [list]}
  - progress: http://127.0.0.1:8080/metrics
  - {finalizer: example.com/cleanup, resource: tasks.example.com}
  - {canary: {apiVersion: v1, kind: ConfigMap}, expect: {data.seen: "yes"}}
