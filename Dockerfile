# The built web app is committed in relay/web, so no stage needs Node.
FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked -p beckon-relay

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 10001 -g 10001 -m 0700 /data
COPY --from=build /source/target/release/beckon-relay /usr/local/bin/beckon-relay
USER 10001:10001
ENV BECKON_DATA=/data BECKON_LISTEN=0.0.0.0:8787 BECKON_METRICS_LISTEN=127.0.0.1:9187
VOLUME /data
EXPOSE 8787
HEALTHCHECK --interval=10s --timeout=5s --start-period=2m CMD ["beckon-relay", "health"]
ENTRYPOINT ["beckon-relay"]
CMD ["serve"]
