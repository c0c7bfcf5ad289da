"""Whether the controller does its work, and whether it does it as well as the old revision.

A new leader goes through every object once. That *first pass* is a test on the user's own data, and
the old revision has taken it too. No fixed threshold suits every cluster, so a release fails only
for what is grossly and lastingly worse than that.

- Each leader's sidecar sums up its own first pass as a *baseline*, which is kept in the API.
- A pod of a new revision compares its first pass with the baseline, and the controller's objects
  with how they were just before. The result is a `Review`, which a trial and `verify` act on.
- A baseline can be months old. But after a failed trial the old revision takes a new first pass,
  the *control*. If that is as bad, the release was not to blame.

| To learn | Read |
|---|---|
| what is read and stored when, and the control | `comparison.py` |
| how one term's queues, objects and rights add up to a review | `term.py` |
| how a pass is counted, and what makes one worse | `first_pass.py` |
| the stored baselines, and which rights a release has taken away | `baselines.py` |
| what makes objects worse | `objects.py` |
| what a webhook is asked, and what makes its answer worse | `webhooks.py` |
| which metrics are known | `exposition.py` |
| when a queue has stalled, whatever the old revision did | `progress.py` |
| what a canary expects | `expectation.py` |
"""
