"""What a maintainer does: plan the matrix, publish, mirror and bump pins."""
