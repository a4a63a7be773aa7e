ARG BUILDER=rust:1.100-bookworm
ARG RUNTIME=scratch

FROM ${BUILDER} AS build
ARG PROFILE=release
WORKDIR /src
COPY . .
# The mounts keep downloaded and compiled dependencies between builds. Our own crate is always compiled,
# since Cargo would take a source file that is older than the cache for unchanged.
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    touch src/*.rs \
    && cargo rustc --locked --profile "$PROFILE" --bin refguard -- -C target-feature=+crt-static \
    && cp "${CARGO_TARGET_DIR:-target}/$(echo "$PROFILE" | sed 's/^dev$/debug/')/refguard" /refguard

FROM ${RUNTIME}
LABEL org.opencontainers.image.title=refguard org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /refguard /src/LICENSE /
USER 65532:65532
ENTRYPOINT ["/refguard"]
CMD ["run"]
