"""A small, real controller that shows the library in use. It runs Tasks through plugins."""
