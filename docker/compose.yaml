# The quickstart scenario, with its eight agents on four workers. In this folder:
#   docker compose up --build --exit-code-from coordinator
# The run's folder appears under ./runs. For a scenario of your own, use `netsim compose`.

x-worker: &worker
  image: netsim:demo
  cap_drop: [ALL]

# Each container makes its key in a volume in memory, which is emptied once the run's containers have stopped.
x-keys: &keys
  driver_opts: {type: tmpfs, device: tmpfs, o: "size=1m,mode=1777"}

services:
  coordinator:
    image: netsim:demo
    build: {context: .., dockerfile: docker/Dockerfile}
    volumes:
      - .:/netsim
      - coordinator:/keys/coordinator
      - worker-0:/keys/worker-0:ro
      - worker-1:/keys/worker-1:ro
      - worker-2:/keys/worker-2:ro
      - worker-3:/keys/worker-3:ro
    working_dir: /netsim
    # Root only to become whoever owns this folder.
    user: root
    entrypoint:
      - sh
      - -c
      - |
        exec setpriv --reuid $$(stat -c %u .) --regid $$(stat -c %g .) --clear-groups --bounding-set -all \
          netsim coordinator quickstart --key /keys/coordinator --address coordinator
  worker-0:
    <<: *worker
    command: worker coordinator --key /keys/worker-0 --address worker-0
    volumes: ["worker-0:/keys/worker-0", "coordinator:/keys/coordinator:ro"]
  worker-1:
    <<: *worker
    command: worker coordinator --key /keys/worker-1 --address worker-1
    volumes: ["worker-1:/keys/worker-1", "coordinator:/keys/coordinator:ro"]
  worker-2:
    <<: *worker
    command: worker coordinator --key /keys/worker-2 --address worker-2
    volumes: ["worker-2:/keys/worker-2", "coordinator:/keys/coordinator:ro"]
  worker-3:
    <<: *worker
    command: worker coordinator --key /keys/worker-3 --address worker-3
    volumes: ["worker-3:/keys/worker-3", "coordinator:/keys/coordinator:ro"]

networks:
  default: {internal: true}

volumes:
  coordinator: *keys
  worker-0: *keys
  worker-1: *keys
  worker-2: *keys
  worker-3: *keys
