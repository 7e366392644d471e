project(own)
