"""The API clients of the sidecar and of the commands. Both build on the library's small one."""
