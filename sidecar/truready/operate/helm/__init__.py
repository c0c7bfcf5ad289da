"""`truready helm`: stands in for the user's Helm, and checks a release before and after.

| Helm's command    | Is run by     |
|-------------------|---------------|
| install, upgrade  | `release.py`  |
| rollback          | `rollback.py` |
| template, diff    | `preview.py`  |

Every other command goes straight to Helm.
"""
