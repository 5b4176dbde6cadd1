# Rollcall, an Envoy, and a web server that the agent registers. From this directory:
#   docker compose up --build --scale hello=3
#   curl -H 'Host: hello' http://127.0.0.1:15001/      (the dashboard is at http://127.0.0.1:8761/)
# Anything on the Compose network may register, so this is for trying Rollcall out.
services:
  rollcall:
    build: ..
    image: rollcall:dev
    command: [serve, "--eureka-addr=:8761", "--xds-addr=:18000", --allow-anonymous, --warm-up=0]
    ports: ["127.0.0.1:8761:8761"]
    volumes: ["registry:/var/lib/rollcall"]

  # This shares the binary and Envoy's bootstrap with the other containers.
  setup:
    image: rollcall:dev
    pull_policy: never
    depends_on: [rollcall]
    user: root
    entrypoint: [sh, -c]
    command: ["cp /usr/local/bin/rollcall /shared/ && rollcall bootstrap --xds-addr rollcall:18000 --listen 0.0.0.0:15001 > /shared/envoy.yaml"]
    volumes: ["shared:/shared"]

  envoy:
    image: envoyproxy/envoy:v1.40.2
    depends_on: &setup
      setup: {condition: service_completed_successfully}
    command: [envoy, -c, /shared/envoy.yaml]
    ports: ["127.0.0.1:15001:15001"]
    volumes: ["shared:/shared:ro"]

  hello:
    image: python:3.13-alpine
    depends_on: *setup
    entrypoint: [/shared/rollcall, agent, "--server=http://rollcall:8761", --app=hello, --port=8080, --drain=2s, --]
    command: [sh, -c, "mkdir -p /srv/hello && cd /srv/hello && hostname > index.html && exec python3 -m http.server 8080 --bind 0.0.0.0"]
    volumes: ["shared:/shared:ro"]

volumes:
  registry:
  shared:
