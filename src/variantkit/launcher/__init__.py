"""run.sh, and the settings that the loader inside an engine reads."""
