"""An install is five steps: resolve, select, assemble, prove and activate. `driver.py` runs them."""
