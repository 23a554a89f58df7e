# From the repository's root: docker build -f deploy/docker/Dockerfile -t lance-commitd .
FROM debian:12-slim AS build
WORKDIR /source
COPY deploy/install-packages.sh deploy/packages.txt deploy/
RUN deploy/install-packages.sh deploy/packages.txt
COPY . .
RUN deploy/build-deb.sh

FROM debian:12-slim
COPY --from=build /source/build-deb/*.deb /tmp/
RUN apt-get update && apt-get install --yes --no-install-recommends /tmp/*.deb \
    && rm -rf /tmp/*.deb /var/lib/apt/lists/*
USER lance-commitd
VOLUME /var/lib/lance-commitd
EXPOSE 2333
# On this address the daemon starts only with --token-file or --allow-anonymous.
ENV LANCE_COMMITD_LISTEN=0.0.0.0:2333 LANCE_COMMITD_WAREHOUSE=/var/lib/lance-commitd/warehouse
ENTRYPOINT ["lance-commitd"]
CMD ["serve"]
