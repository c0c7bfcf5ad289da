"""Who leads, whether a new revision may replace the old one, and when a Lease may be cut short.

## What a sidecar sees

It watches three things: the controller's Lease, its own workload, and that workload's pods. It acts
on nothing else. Sidecars never talk to each other. They share only the *record*, in the Lease's
annotations, which each writes under `resourceVersion`.

- The Lease is *ours* once its holder is seen to name one of the workload's pods. Until then nothing
  is written to it, and no pod is held back for it.
- A *rival* is another revision that has pods, or is to have some.
- The *incumbent* is a revision whose rollout has completed, or whose pod was Ready with no older
  rival. It never needs a trial, whatever is pushed after it.

## The handover

A revision *needs proof* while there is an older rival that works. Its pods are then NotReady, so
Kubernetes keeps the old ones. One of them *reserves* the Lease, which makes the old leader let go,
and leads on *trial*. If it stays well through its *probation*, the record calls the revision
proven. If not, or if `core.judge` finds its work worse than the old revision's, it is recorded as
failed, and *barred* so that an old pod leads again. That pod's term is the *control*: if it goes no
better, the verdict is withdrawn, at most twice. A verdict holds for one rollout of the revision.

A reservation and a bar are *holds*. An elector obeys them, or an admission policy (the *fence*)
makes it. Every hold lapses by itself, so a sidecar that dies locks nobody out.

With no rival there is nothing to protect. A leader's term is then still watched, and recorded as
proven if it lasts, but nothing is reserved, barred or held back for that.

## Fast failover

A sidecar that can prove that its own controller is dead writes the Lease free, as the controller
would have. This is the only write to the Lease's spec.

## The files

| To learn | Read |
|---|---|
| who leads, and which clock expiry runs on | `lease.py` |
| which Lease `"*"` stands for, and when one was renamed | `discovery.py` |
| the record's format, and what one pod knows of it | `record.py` |
| the steps of a handover, and what the probes say of it | `handover.py` |
| which revisions are old, and whether this one needs proof | `proof.py` |
| whether a pod may ask for the Lease, and why not | `turn.py` |
| when a pod reserves the Lease, and when it is barred | `holding.py` |
| when a trial starts, passes, fails or is void | `trial.py` |
| what proves a holder dead | `release.py` |
| what leading means for the other checks | `leadership.py` |

Events go in through `Leadership.take`, with the time. Requests come out of `Leadership.actions`,
and `checks/lease.py` sends them. Nothing in this package does I/O or reads a clock.
"""
