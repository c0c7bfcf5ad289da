"""`truready helm`: runs the user's Helm, and checks the release before and after."""
