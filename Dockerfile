# The same image as `make image`, for those who have Docker: docker build -t localhost/auditorium:dev .
FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    tests/scripts/image --rootfs /rootfs

FROM scratch
COPY --from=build /rootfs /
USER 65532:65532
# The spelling of lowest priority, so that any other overrides it.
ENV PATH=/usr/local/bin Hostname=*
EXPOSE 44444 9090
ENTRYPOINT ["/usr/local/bin/audit-worker"]
