#!/bin/sh
# Makes an environment for each peer, since they are GPL or AGPL, and one for netsim.
# All get the same build of Python: builds differ in speed by a quarter. decent-bench requires 3.13.
# Needs micromamba, which also supplies MPI. Running DISROPT also needs Linux, with unshare and ip.
set -eu
root="$(cd "$(dirname "$0")/../.." && pwd)"
folder="$root/benchmarks/.venv-peers"

make_environment() {
    # $3 is a list of conda packages, so it is left unquoted.
    micromamba create -q -y -p "$folder/$1" -c conda-forge python=3.13 pip ${3:-}
    "$folder/$1/bin/python" -m pip install -q scipy "$2"
}

make_environment netsim "--editable=$root"
make_environment tvopt tvopt==0.2.7
make_environment decent-bench decent-bench==0.3.0
make_environment disropt disropt==0.1.9 "openmpi=5 mpi4py"
