"""Drivers for other frameworks. Each runs as a subprocess, in the environment that install.sh makes."""
