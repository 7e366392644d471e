"""An install is five steps: resolve, select, assemble, prove and activate. The other commands are made of the same."""
