# Drafted by truready. Read it, and try it with --observe.
# Where a check has "*", the sidecar finds out in the running pod.
# A check with `guess: true` is only a note until it has passed once.
workload: "deployment/widgets"
checks:
  # Its election.
  - {name: lease, lease: widgets-lock, namespace: kube-system, among: [widgets-lock]}
  # Its work queues.
  - {name: queues, progress: '*'}
  # Its objects, before and after a release.
  - {name: objects, objects: '*'}
  # Its webhooks and aggregated APIs.
  - {name: serving/9443, tls: 9443}
  - {name: webhook/widgets, tls: 9443, webhook: widgets, onFailure: warn, guess: true}
  - {name: reviews/9443, webhook: 9443, configurations: [widgets], onFailure: gate}
  # Its CRDs, with this release's fields.
  - {crd: widgets.example.com/v1, onFailure: gate}
  # What the chart grants it.
  - {name: role/widgets, access: widgets.example.com, verbs: [list], onFailure: gate}

# Could not tell:
#  - who fills in the caBundle of widgets, so its check is a guess: a gate would keep `helm install --wait` from ever running a post-install hook
