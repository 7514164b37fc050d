# From the repository's root:
#   docker build -f deploy/Dockerfile -t leasehold .
#   docker run -d -p 127.0.0.1:7420:7420 -v leasehold:/data --restart unless-stopped leasehold
FROM rust:1-bookworm AS binary
WORKDIR /source
COPY . .
RUN cargo install --locked --path shim --root /out

FROM node:22-bookworm-slim AS runtime
WORKDIR /runtime
COPY crates/runtime/workerd.version .
RUN npm install --no-audit --no-fund "workerd@$(cat workerd.version)" \
    && cp "$(node -p 'require("workerd").default')" /workerd

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system leasehold && install -d -o leasehold -m 700 /data
COPY --from=binary /out/bin/leasehold /usr/local/bin/
COPY --from=runtime /workerd /usr/local/bin/
ENV LEASEHOLD_HOME=/data LEASEHOLD_WORKERD=/usr/local/bin/workerd
USER leasehold
WORKDIR /data
VOLUME /data
EXPOSE 7420
ENTRYPOINT ["leasehold"]
CMD ["serve", "--host", "0.0.0.0", "--port", "7420"]
