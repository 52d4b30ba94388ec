#!/bin/sh
# Makes the peers' environments. They are GPL or AGPL, so they are kept apart from netsim's.
# Needs micromamba, which supplies MPI and the Python 3.13 that decent-bench requires.
# Running DISROPT also needs Linux, with unshare and ip.
set -eu
folder="$(cd "$(dirname "$0")/.." && pwd)/.venv-peers"

# Where it can, a peer gets the Python of the environment that runs netsim, so that speeds compare.
python_version="$(python3 -c 'import sys; print("%d.%d" % sys.version_info[:2])')"

micromamba create -q -y -p "$folder/tvopt" -c conda-forge "python=$python_version" pip
"$folder/tvopt/bin/python" -m pip install -q tvopt==0.2.7 scipy

micromamba create -q -y -p "$folder/decent-bench" -c conda-forge python=3.13 pip
"$folder/decent-bench/bin/python" -m pip install -q decent-bench==0.3.0

micromamba create -q -y -p "$folder/disropt" -c conda-forge "python=$python_version" pip openmpi=5 mpi4py
"$folder/disropt/bin/python" -m pip install -q disropt==0.1.9 scipy
