FROM node:22 AS libraries
WORKDIR /src
COPY Makefile ./
COPY internal/web/libraries internal/web/libraries
RUN make internal/web/libraries/embedded/d3.min.js

FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
COPY --from=libraries /src/internal/web/libraries/embedded internal/web/libraries/embedded
RUN CGO_ENABLED=0 make build && mkdir /state

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/bin/cmrelay /usr/bin/cmrelay
COPY --from=build --chown=65532:65532 /state /var/cache/cmrelay
# A number, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
# On this address the pages need credentials; health and metrics don't.
ENV CMRELAY_HTTP=0.0.0.0:8080 CMRELAY_STATE_DIR=/var/cache/cmrelay TMPDIR=/var/cache/cmrelay
EXPOSE 8080
ENTRYPOINT ["/usr/bin/cmrelay"]
CMD ["run"]
