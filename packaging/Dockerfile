# An image of your service and the skein tool. Run this in your module, with SKEIN naming the unpacked archive:
#
#   docker build -f "$SKEIN/share/skein/packaging/Dockerfile" --build-context skein="$SKEIN" -t counter:1 .
#
# Run it with --shm-size=1g. Under Docker's 64 MiB, a new cluster limits messages to 32 KiB for as long as its log lasts.

# --build-context replaces this empty stage.
FROM scratch AS skein

FROM golang:1.26-trixie AS build
RUN apt-get update && apt-get install -y --no-install-recommends uuid-dev libbsd-dev && rm -rf /var/lib/apt/lists/*
COPY --from=skein / /opt/skein/
WORKDIR /src
COPY . .
ARG PACKAGE=.
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    go mod edit -replace github.com/skein/skein=/opt/skein/share/skein && \
    go build -trimpath -o /member "$PACKAGE"

FROM debian:trixie-slim
RUN install -d -o 10001 -g 10001 /data
COPY --from=build /opt/skein/share/licenses /usr/local/share/licenses
COPY --from=build /opt/skein/bin/skein /member /usr/local/bin/
USER 10001:10001
VOLUME /data
ENTRYPOINT ["member", "--dir", "/data"]
