#!/usr/bin/env bash
# dist.sh DIR OS/ARCH... builds static binaries, a .deb for each Linux one, and their checksums. `make dist` runs it.
set -euo pipefail
out=$1
shift
mkdir -p "$out"
rm -f "$out"/rollcall[-_]* "$out/SHA256SUMS"

# A Debian version starts with a digit. Untagged builds sort before every release, and among themselves by time.
case $VERSION in
v[0-9]*) PACKAGE_VERSION=${VERSION#v} ;;
*) PACKAGE_VERSION=0~$(date -u +%Y%m%d%H%M).$VERSION ;;
esac
export PACKAGE_VERSION=${PACKAGE_VERSION//-/+}

for target in "$@"; do
  export ARCH=${target#*/} BINARY=$out/rollcall-${target/\//-}
  CGO_ENABLED=0 GOOS=${target%/*} GOARCH=$ARCH \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o "$BINARY" ./cmd/rollcall
  if [[ $target == linux/* ]]; then
    "$NFPM" package --config deploy/packaging/nfpm.yaml --packager deb --target "$out"
  fi
done

cd "$out"
shasum -a 256 rollcall[-_]* >SHA256SUMS
