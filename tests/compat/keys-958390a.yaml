# The keys and choices that this release has added.
checks:
  - {access: pods, also: [secrets], verbs: [list], onFailure: gate}
  - crd: tasks.example.com/v1
    fingerprint: AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA
  - {lease: lock, release: true, container: manager}
  - {progress: "http://127.0.0.1:8080/metrics", optional: true}
  - {tls: 9443, conversion: tasks.example.com}
