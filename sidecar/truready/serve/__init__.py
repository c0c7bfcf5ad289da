"""What the sidecar serves. Every answer comes from memory."""
