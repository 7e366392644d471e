"""What a maintainer does: plan CI jobs, publish, promote, yank, mirror, prune and show releases."""
