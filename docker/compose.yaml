# The quickstart scenario, with its eight agents on four workers. In this folder:
#   docker compose up --build --exit-code-from coordinator
# The run's folder appears under ./runs. For a scenario of your own, use `netsim compose`.

x-worker: &worker
  image: netsim:demo
  cap_drop: [ALL]
  volumes: ["keys:/keys:ro"]
  entrypoint:
    - sh
    - -c
    - |
      until [ -r /keys/$$0.key ]; do sleep 0.1; done
      exec netsim worker coordinator --key /keys/$$0.key --address $$0

services:
  coordinator:
    image: netsim:demo
    build: {context: .., dockerfile: docker/Dockerfile}
    volumes: ["keys:/keys", ".:/netsim"]
    working_dir: /netsim
    # Root only to hand out the keys. The run itself belongs to whoever owns this folder.
    user: root
    entrypoint:
      - sh
      - -ec
      - |
        netsim keys /keys --workers 4
        chown 65534 /keys/worker-*.key
        chown --reference . /keys/coordinator.key
        exec setpriv --reuid $$(stat -c %u .) --regid $$(stat -c %g .) --clear-groups \
          netsim coordinator quickstart --key /keys/coordinator.key --address coordinator
  worker-0: {<<: *worker, command: [worker-0]}
  worker-1: {<<: *worker, command: [worker-1]}
  worker-2: {<<: *worker, command: [worker-2]}
  worker-3: {<<: *worker, command: [worker-3]}

networks:
  default: {internal: true}

volumes:
  # In memory, so that each run's keys are gone once its containers have stopped.
  keys:
    driver_opts: {type: tmpfs, device: tmpfs}
