# One image for the coordinator and the workers. From the repository's root:
#   docker build -f docker/Dockerfile -t netsim .
ARG BASE=python:3.12-slim

# The libraries get a layer that depends on their list alone, so any other change rebuilds quickly.
FROM ${BASE} AS requirements
COPY pyproject.toml /
RUN python3 -c "import sys, tomllib; print(*sorted(tomllib.load(sys.stdin.buffer)['project']['dependencies']), sep='\n')" \
    </pyproject.toml >/requirements.txt

FROM ${BASE}
# Any user id can run it: nothing needs a home folder of its own.
ENV HOME=/tmp PATH=/opt/netsim/bin:$PATH PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /tmp
ENTRYPOINT ["netsim"]
COPY --from=requirements /requirements.txt /
RUN python3 -m venv /opt/netsim && pip install --requirement /requirements.txt
COPY . /src
# The official images ship no bytecode, and a container may not save any: each would compile the same modules.
RUN pip install --no-deps /src && rm -r /src/build \
    && python3 -c "import netsim.api, netsim.cli, netsim.cluster.gathering, netsim.cluster.worker"
USER 65534:65534
