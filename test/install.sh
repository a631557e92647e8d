#!/bin/sh
# Installs opslog outside the checkout in both supported ways, and runs the
# incident tests on each. go install sees only what is committed.
set -eu
cd "$(dirname "$0")/.."
checkout=$PWD
module=$(go list -m)
commit=$(git rev-parse HEAD)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

incidents() { OPSLOG_BIN=$1 go test -vet=off -count=1 -run '^TestIncident' ./test/e2e; }

echo "== go install $module/cmd/opslog@$commit"
(
	cd "$work"
	# git fetches the module's URL from the checkout.
	GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$checkout.insteadOf" GIT_CONFIG_VALUE_0="https://$module" \
		GOPRIVATE=$(dirname "$module") GOBIN=$work/go-install go install "$module/cmd/opslog@$commit"
)
incidents "$work/go-install/opslog"

echo "== make dist"
make dist DIST="$work/dist" PLATFORMS="$(go env GOOS)/$(go env GOARCH)"
mkdir "$work/unpacked"
tar -xzf "$work"/dist/*.tar.gz -C "$work/unpacked" --strip-components 1
incidents "$work/unpacked/opslog"
