"""HTTP transfers with one retry policy. A stall or Ctrl-C ends any wait."""
