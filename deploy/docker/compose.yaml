# A daemon and a worker on MinIO, for trying things out:
#   docker compose -f deploy/docker/compose.yaml up
# The ports are published on the host's loopback only. There are no tokens.
name: lance-commitd

services:
  minio:
    image: quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z
    # A folder of a single drive is a bucket.
    entrypoint: [sh, -c, "mkdir -p /data/warehouse && exec minio server /data"]
    environment:
      MINIO_ROOT_USER: &access-key lance
      MINIO_ROOT_PASSWORD: &secret-key ${MINIO_PASSWORD:-lance-secret}
      MINIO_UPDATE: "off"
    ports: ["127.0.0.1:9000:9000", "127.0.0.1:2333:2333", "127.0.0.1:2334:2334"]
    volumes: [data:/data]
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 2s
      retries: 30

  daemon:
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
    # The daemon tells clients the endpoint that it uses, so that must work on the host too.
    network_mode: service:minio
    environment:
      LANCE_COMMITD_WAREHOUSE: s3://warehouse/tables
      LANCE_COMMITD_ALLOW_ANONYMOUS: "true"
      AWS_ENDPOINT_URL: http://127.0.0.1:9000
      AWS_REGION: us-east-1
      AWS_ACCESS_KEY_ID: *access-key
      AWS_SECRET_ACCESS_KEY: *secret-key
    depends_on:
      minio: {condition: service_healthy}

  worker:
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
      target: worker
    command: [worker, --url, "http://127.0.0.1:2333", --allow-anonymous]
    network_mode: service:minio
    environment:
      AWS_ACCESS_KEY_ID: *access-key
      AWS_SECRET_ACCESS_KEY: *secret-key
    depends_on: [daemon]
    restart: on-failure
    stop_grace_period: 70s # it has 60 to finish the requests in hand

volumes:
  data:
