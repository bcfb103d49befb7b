# A coordinator and three plants on one machine. Set USECASE_FILE, USECASE_ID, PLANT_A, PLANT_B and PLANT_C;
# give the paths in full. docs/containers.md has an example.
name: fedinspect

x-confined: &confined
  pull_policy: never
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges]

x-plant: &plant
  <<: *confined
  image: fedinspect-plant
  restart: unless-stopped
  depends_on:
    setup:
      condition: service_completed_successfully

services:
  coordinator:
    <<: *confined
    image: fedinspect-coordinator
    command: [--host, coordinator]
    restart: unless-stopped
    ports:
      - 127.0.0.1:${PORT:-8443}:8443
      - 127.0.0.1:${PAGES_PORT:-8444}:8444
    volumes:
      - coordinator:/state

  # Does what the operator would: adds the use case, and invites each plant once.
  setup:
    <<: *confined
    image: fedinspect-coordinator
    depends_on: [coordinator]
    healthcheck:
      disable: true
    entrypoint: [tini, --, sh, -ec]
    command:
      - |
        until python /opt/fedinspect/docker/health.py 2> /dev/null; do sleep 1; done
        fedinspect server add /usecase.yaml
        for plant in plant-a plant-b plant-c; do
          test -s /invites/$$plant || fedinspect server invite $$plant > /invites/$$plant
        done
    network_mode: service:coordinator
    volumes:
      - coordinator:/state
      - invites:/invites
      - ${USECASE_FILE:?the use case file}:/usecase.yaml:ro

  plant-a:
    <<: *plant
    environment:
      FEDINSPECT_INVITE_FILE: /invites/plant-a
      FEDINSPECT_USECASE: ${USECASE_ID:?the id in the use case file}
    volumes:
      - plant-a:/state
      - invites:/invites:ro
      - ${PLANT_A:?the first plant's data}:/data:ro

  plant-b:
    <<: *plant
    environment:
      FEDINSPECT_INVITE_FILE: /invites/plant-b
      FEDINSPECT_USECASE: ${USECASE_ID}
    volumes:
      - plant-b:/state
      - invites:/invites:ro
      - ${PLANT_B:?the second plant's data}:/data:ro

  plant-c:
    <<: *plant
    environment:
      FEDINSPECT_INVITE_FILE: /invites/plant-c
      FEDINSPECT_USECASE: ${USECASE_ID}
    volumes:
      - plant-c:/state
      - invites:/invites:ro
      - ${PLANT_C:?the third plant's data}:/data:ro

volumes:
  coordinator:
  invites:
  plant-a:
  plant-b:
  plant-c:
