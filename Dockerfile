FROM golang:1.26-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=${VERSION}" -o /rollcall ./cmd/rollcall

# Alpine has CA certificates, and a shell with which an init container can save `rollcall bootstrap`.
FROM alpine:3.22
COPY --from=build /rollcall /usr/local/bin/rollcall
RUN mkdir -p /var/lib/rollcall && chown 65532:65532 /var/lib/rollcall
USER 65532:65532
ENV XDG_STATE_HOME=/var/lib
EXPOSE 8761 18000
ENTRYPOINT ["rollcall"]
CMD ["serve", "--eureka-addr=:8761", "--xds-addr=:18000"]
