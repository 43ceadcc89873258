FROM debian:12 AS build
WORKDIR /source
COPY . .
RUN ./run package

FROM debian:12-slim
COPY --from=build /source/dist/*.deb /tmp/
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/tokenweir tokenweir \
    && apt-get update \
    && apt-get install -y --no-install-recommends /tmp/*.deb \
    && rm -rf /tmp/*.deb /var/lib/apt/lists/*
USER 10001:10001
VOLUME /var/lib/tokenweir
EXPOSE 8080 8081
ENTRYPOINT ["tokenweir"]
CMD ["serve", "--config", "/etc/tokenweir/tokenweir.yaml"]
