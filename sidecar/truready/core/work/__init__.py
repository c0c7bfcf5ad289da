"""What the checks of a controller's work read, and the rules that need no old revision.

| To learn | Read |
|---|---|
| which metrics are known | `exposition.py` |
| when a queue has stalled | `progress.py` |
| what a webhook is asked, and what makes its answer worse | `webhooks.py` |
| what a canary expects | `expectation.py` |

`core.judge` compares a release with the old revision.
"""
