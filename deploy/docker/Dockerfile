# From the repository's root:
#   docker build -f deploy/docker/Dockerfile -t lance-commitd .
#   docker build -f deploy/docker/Dockerfile -t lance-commit-worker --target worker .
FROM debian:12-slim AS build
WORKDIR /source
COPY deploy/install-packages.sh deploy/packages.txt deploy/
RUN deploy/install-packages.sh deploy/packages.txt
COPY . .
RUN deploy/build-deb.sh

# Both images start from this one, so that they have the same user for a warehouse that they share.
FROM debian:12-slim AS base
COPY --from=build /source/build-deb/*.deb /tmp/
RUN apt-get update && apt-get install --yes --no-install-recommends /tmp/*.deb \
    && rm -rf /tmp/*.deb /var/lib/apt/lists/*

FROM base AS worker
COPY api/python /tmp/python
RUN apt-get update && apt-get install --yes --no-install-recommends python3-venv \
    && python3 -m venv /opt/lance-commit \
    && /opt/lance-commit/bin/pip install --no-cache-dir "/tmp/python[worker]" \
    && rm -rf /tmp/python /var/lib/apt/lists/*
USER lance-commitd
EXPOSE 2334
# Set LANCE_COMMITD_URL. On this address the worker starts only if the daemon has tokens, or with
# --allow-anonymous.
ENV LANCE_COMMIT_WORKER_LISTEN=0.0.0.0:2334
ENTRYPOINT ["/opt/lance-commit/bin/lance-commit"]
CMD ["worker"]

FROM base AS daemon
USER lance-commitd
VOLUME /var/lib/lance-commitd
EXPOSE 2333
# On this address the daemon starts only with --token-file or --allow-anonymous.
ENV LANCE_COMMITD_LISTEN=0.0.0.0:2333 LANCE_COMMITD_WAREHOUSE=/var/lib/lance-commitd/warehouse
ENTRYPOINT ["lance-commitd"]
CMD ["serve"]
