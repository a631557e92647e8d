# From the root of the checkout: docker build -f deploy/Dockerfile -t opslog .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN CGO_ENABLED=0 go build -trimpath -o /out/ \
    -ldflags "-X $(go list -m)/cmd/internal/release.stamped=$VERSION" ./cmd/opslog ./cmd/opslog-agent

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /usr/local/bin/
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["opslog"]
