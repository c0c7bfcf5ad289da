"""The judge of a release: does the new revision do for its objects what the old one did?

There is one judge, with a trial and without one. The election tells it who leads, and takes its
`Judgement`. `verify`, `explain` and `truready helm` only read that judgement.

1. Before the new revision leads, the judge takes a *picture* of the controller's objects.
2. While it leads, each *signal* reports on its own: the leader's checks, its queues, the existing
   objects, what those own, and new work. A signal that fails names a *suspicion*.
3. If none fails, the result is *verified* or *unverified*, by whether work was seen to finish.
4. If one fails in a trial, the old revision leads again. That is the *control*. The failure is
   final if the old revision mends the objects, and is withdrawn if they have broken by themselves.

All that the judge needs to resume is its *case*, which is stored in the API.

| To learn | Read |
|---|---|
| what is read and stored when | `judge.py`, which is told a `situation.py` |
| how the signals add up, and in which words | `result.py` |
| what an object's status says | `items.py` |
| what makes existing objects worse | `existing.py` |
| what a release may do to what they own | `children.py` |
| how far new and changed objects must get | `new_work.py` |
| when a deletion is stuck | `deletions.py` |
| how those four share the looks at one check's objects | `objects.py` |
| how a term's queues are compared | `term.py`, `first_pass.py` and `baselines.py` |
| what shows that a leader's caches have synced | `cache_sync.py` |
| how far a canary must get | `canary.py` |
| what the old revision's answer means | `control.py` |
| the stored case | `case.py` |
"""
