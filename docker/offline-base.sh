#!/bin/sh
# Makes a base image for docker/Dockerfile on a machine that can pull none, and prints its name.
# It has Debian's Python, nftables for the tests, and the wheels that pip will ask for.
# Needs root and debootstrap. The name depends on what goes in, so a second call costs nothing.
set -eu
here=$(dirname "$0")
python=${PYTHON:-python3}
requirements=$("$python" -c '
import sys, tomllib
table = tomllib.load(sys.stdin.buffer)
print(*table["build-system"]["requires"], *table["project"]["dependencies"], sep="\n")
' <"$here/../pyproject.toml")
image=netsim-base:$(echo "$requirements" | cat - "$0" | sha256sum | cut -c -12)

if ! docker image inspect "$image" >/dev/null 2>&1; then
    work=$(mktemp -d)
    trap 'rm -rf --one-file-system "$work"' EXIT
    echo "$requirements" >"$work/requirements.txt"
    "$python" -m pip download --quiet --only-binary :all: --python-version 3.11 \
        --dest "$work/wheels" --requirement "$work/requirements.txt" &
    debootstrap --variant=minbase --include=python3-venv,nftables bookworm "$work/root"
    wait $!
    mv "$work/wheels" "$work/root"
    tar -C "$work/root" -c --exclude ./var/cache/apt --exclude ./var/lib/apt/lists . |
        docker import --change 'ENV PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels' \
            --change 'ENV PATH=/usr/sbin:/usr/bin' - "$image"
fi >&2
echo "$image"
